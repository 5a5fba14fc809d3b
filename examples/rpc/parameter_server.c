/* A parameter server with batched updates, on Fashion-MNIST.

       tensor-run -n 3 parameter_server

   Rank 0 holds the model and its optimizer. Each other rank sends the gradients of its own batch, and is answered with
   new weights once they all have. The function that they call answers later, so none of them holds a thread. */
#include "fashion_net.h"

#include <pthread.h>
#include <tensor/rpc.h>

#define SERVER "server"
#define GOAL 0.85
#define FIRST_LR 0.002

static const struct cli_program program = {.usage = "usage: tensor-run -n RANKS parameter_server [OPTION...]\n"
                                                    "It fails if the test accuracy is below 0.85.\n",
                                           .options = {FASHION_OPTIONS}};

static tn_module *network(tn_device device) {
    tn_module *model = TN_SEQUENTIAL(tn_nn_flatten(), tn_nn_linear((int64_t)FASHION_SIDE * FASHION_SIDE, 128, true),
                                     tn_nn_relu(), tn_nn_linear(128, FASHION_CLASSES, true));
    tn_module_to_device(model, device);
    return model;
}

/* ---- The server ---- */

struct server {
    pthread_mutex_t lock;
    tn_module *model;
    tn_optimizer *optimizer;
    int arrived;     /* the trainers whose gradients are in this round */
    tn_future *next; /* the weights after it */
};

/* A copy, since it is still being sent when the next round begins. */
static tn_rpc_values *weights_of(const struct server *server) {
    return TN_RPC_VALUES(tn_list_clone(tn_module_state_dict(server->model)));
}

static tn_rpc_values *give_weights(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    (void)rpc;
    (void)args;
    struct server *server = data;
    pthread_mutex_lock(&server->lock);
    tn_rpc_values *weights = weights_of(server);
    pthread_mutex_unlock(&server->lock);
    return weights;
}

static void add_gradients(tn_list *parameters, tn_list *grads, int trainers) {
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i), *sum = tn_grad(parameter);
        tn_tensor *share = tn_div(tn_list_get(grads, i), tn_int(trainers));
        tn_set_grad(parameter, sum ? tn_add(sum, share) : share);
    }
}

/* It takes a trainer's gradients, and the share of the training that is done. */
static tn_future *update(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    struct server *server = data;
    int trainers = tn_rpc_world_size(rpc) - 1;
    pthread_mutex_lock(&server->lock);
    tn_future *answer = tn_ref(server->next);
    add_gradients(tn_module_parameters(server->model), tn_rpc_get_list(args, 0), trainers);
    if (++server->arrived == trainers) {
        tn_optimizer_set_lr(server->optimizer, 0, FIRST_LR * (1 - tn_rpc_get_float(args, 1)));
        tn_optimizer_step(server->optimizer);
        tn_optimizer_zero_grad(server->optimizer);
        tn_future_set_result(answer, weights_of(server));
        tn_assign(server->next, tn_future_new());
        server->arrived = 0;
    }
    pthread_mutex_unlock(&server->lock);
    return answer;
}

static void serve(tn_rpc *rpc, const struct fashion_settings *settings) {
    struct server server = {PTHREAD_MUTEX_INITIALIZER, network(settings->device), .next = tn_future_new()};
    server.optimizer = tn_adam(tn_module_parameters(server.model), NULL);
    tn_dataset *test = fashion_load(settings, "t10k");
    tn_rpc_register(rpc, "weights", give_weights, &server, NULL);
    tn_rpc_register_deferred(rpc, "update", update, &server, NULL);
    tn_rpc_start(rpc, SERVER);
    if (tn_rpc_shutdown(rpc) != TN_OK)
        return;
    double accuracy = (double)fashion_count_correct(server.model, test, settings) / (double)tn_dataset_size(test);
    if (!tn_error())
        printf("test accuracy %.4f\n", accuracy);
    if (accuracy < GOAL)
        tn_error_set(TN_ERROR_USER, "the test accuracy is below %g", GOAL);
}

/* ---- A trainer ---- */

/* Every trainer gets the same number of batches, as the server's rounds need. */
static tn_loader *share_of_batches(tn_rpc *rpc, const struct fashion_settings *settings) {
    tn_dataset *training = fashion_load(settings, "train");
    tn_loader_options options = tn_loader_defaults();
    options.sampler = tn_distributed_sampler(tn_random_sampler(tn_dataset_size(training)), tn_rpc_world_size(rpc) - 1,
                                             tn_rpc_rank(rpc) - 1, settings->seed, false);
    options.batch_size = FASHION_BATCH;
    return tn_loader_new(training, &options);
}

static double learn(tn_rpc *rpc, tn_module *model, tn_list *batch, double progress,
                    const struct fashion_settings *settings) {
    tn_scope step = tn_scope_begin();
    tn_tensor *logits = fashion_predict(model, batch, settings);
    tn_tensor *loss = tn_cross_entropy(logits, tn_list_find(batch, "labels"), TN_REDUCE_MEAN);
    tn_list *grads = tn_autograd_grad(TN_LIST(loss), tn_module_parameters(model), NULL, NULL);
    tn_rpc_values *weights = tn_rpc_sync(rpc, SERVER, "update", TN_RPC_VALUES(grads, tn_float(progress)));
    tn_module_load_state_dict(model, tn_rpc_get_list(weights, 0));
    double value = tn_item(loss);
    tn_scope_end(step);
    return value;
}

static void train(tn_rpc *rpc, const struct fashion_settings *settings) {
    tn_module *model = network(settings->device);
    tn_loader *loader = share_of_batches(rpc, settings);
    tn_rpc_start(rpc, NULL);
    tn_module_load_state_dict(model, tn_rpc_get_list(tn_rpc_sync(rpc, SERVER, "weights", NULL), 0));
    double start = seconds_now(), length = (double)tn_loader_batch_count(loader);
    for (long long epoch = 0, step = 0; epoch < settings->epochs && !tn_error(); epoch++) {
        double sum = 0;
        for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch), step++)
            sum += learn(rpc, model, batch, (double)step / (length * (double)settings->epochs), settings);
        if (tn_rpc_rank(rpc) == 1 && !tn_error())
            printf("epoch %lld  loss %.4f  %.0f s\n", epoch + 1, sum / length, seconds_now() - start);
    }
    if (!tn_error())
        tn_rpc_shutdown(rpc);
}

int main(int argc, char **argv) {
    struct fashion_settings settings = {0};
    fashion_start(&program, argc, argv, &settings);
    tn_scope scope = tn_scope_begin();
    tn_rpc_options options = tn_rpc_defaults();
    options.device = settings.device;
    tn_rpc *rpc = tn_rpc_new(&options);
    if (tn_rpc_world_size(rpc) < 2)
        tn_error_set(TN_ERROR_USER, "it needs a rank for the server, and at least one for a trainer");
    else if (tn_rpc_rank(rpc) == 0)
        serve(rpc, &settings);
    else
        train(rpc, &settings);
    /* Once this worker goes, the others fail and the launcher ends it. So an error is printed first. */
    int status = cli_finish("parameter_server");
    tn_scope_end(scope);
    return status;
}
