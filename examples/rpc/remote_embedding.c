/* An embedding table on a server feeds a model that the other ranks train with DDP.

       tensor-run -n 3 remote_embedding

   The task is to tell the topic of a made-up document, which is a bag of words. One backward pass averages the model's
   gradients over the trainers and carries the table's to the server, and one optimizer steps both. */
#include "cli.h"

#include <stdlib.h>
#include <tensor/distributed.h>
#include <tensor/rpc.h>

#define SERVER "server"

enum { TOPICS = 8, WORDS_OF_TOPIC = 32, WORDS = TOPICS * WORDS_OF_TOPIC, WIDTH = 16, LENGTH = 12, BATCH = 64 };

struct settings {
    int64_t steps, seed;
};

#define AT(member) offsetof(struct settings, member)

static const struct cli_program program = {
    .usage = "usage: tensor-run -n RANKS remote_embedding [OPTION...]\n",
    .options = {
        {"steps", 0, CLI_WHOLE, AT(steps), "300", 1, CLI_MANY, "of each trainer"},
        {"seed", 0, CLI_WHOLE, AT(seed), "0", 0, CLI_MANY, "for all random numbers"},
    }};

/* Each trainer makes a reference of its own to the one table. */
static tn_rpc_values *give_table(tn_rpc *rpc, tn_rpc_values *args, void *table) {
    (void)rpc;
    (void)args;
    return TN_RPC_VALUES(table);
}

static tn_optimizer *make_adam(tn_list *parameters, tn_rpc_values *args, void *unused) {
    (void)unused;
    tn_adam_options options = tn_adam_defaults();
    options.lr = tn_rpc_get_float(args, 0);
    return tn_adam(parameters, &options);
}

static tn_tensor *draw(int64_t limit, tn_dims shape) {
    return tn_randint(0, limit, shape, TN_INT64, tn_cpu());
}

/* A quarter of the words are noise, and the rest are from the topic. */
static tn_tensor *write_documents(tn_tensor *topics) {
    tn_dims shape = TN_DIMS(tn_numel(topics), LENGTH);
    tn_tensor *first_word = tn_mul(tn_unsqueeze(topics, 1), tn_int(WORDS_OF_TOPIC));
    tn_tensor *is_noise = tn_eq(draw(4, shape), tn_int(0));
    return tn_where(is_noise, draw(WORDS, shape), tn_add(first_word, draw(WORDS_OF_TOPIC, shape)));
}

static double accuracy(tn_module *model) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *topics = draw(TOPICS, TN_DIMS(1000));
    tn_tensor *guesses = tn_argmax(tn_forward(model, write_documents(topics)), 1, false);
    double share = tn_item(tn_sum(tn_eq(guesses, topics))) / (double)tn_numel(topics);
    tn_scope_end(scope);
    return share;
}

static void train(tn_rpc *rpc, tn_process_group *trainers, const struct settings *settings) {
    tn_rref *table = tn_rpc_remote(rpc, SERVER, "table", NULL);
    tn_module *head = tn_ddp(tn_nn_linear(WIDTH, TOPICS, true), trainers, NULL);
    tn_module *model = TN_SEQUENTIAL(tn_remote_module(table), head);
    tn_rref *parameters[] = {table, tn_rref_new(rpc, TN_RPC_VALUES(head))};
    tn_rpc_optimizer *optimizer = tn_rpc_optimizer_new("adam", parameters, 2, TN_RPC_VALUES(tn_float(0.02)));
    bool reports = tn_get_rank(trainers) == 0;
    for (long long step = 1; step <= settings->steps && !tn_error(); step++) {
        tn_scope scope = tn_scope_begin();
        tn_rpc_autograd_begin(rpc);
        tn_tensor *topics = draw(TOPICS, TN_DIMS(BATCH));
        tn_tensor *loss = tn_cross_entropy(tn_forward(model, write_documents(topics)), topics, TN_REDUCE_MEAN);
        tn_rpc_backward(rpc, loss);
        tn_rpc_optimizer_step(optimizer);
        /* Nobody reads the table until every trainer has updated it. */
        tn_barrier(trainers);
        if (reports && step % 50 == 0 && !tn_error())
            printf("step %lld  loss %.4f\n", step, tn_item(loss));
        tn_scope_end(scope);
    }
    double score = reports ? accuracy(model) : 0;
    if (reports && !tn_error())
        printf("accuracy %.3f\n", score);
}

/* All ranks but the first, which gets NULL. */
static tn_process_group *group_of_trainers(tn_process_group *world) {
    int count = tn_get_world_size(world) - 1;
    int *ranks = count > 0 ? calloc((size_t)count, sizeof *ranks) : NULL;
    if (!ranks) {
        tn_error_set(TN_ERROR_USER, "it needs a rank for the server, and at least one for a trainer");
        return NULL;
    }
    for (int i = 0; i < count; i++)
        ranks[i] = i + 1;
    tn_process_group *trainers = tn_new_group(world, ranks, count);
    free(ranks);
    return trainers;
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 0, 0, "");
    tn_scope scope = tn_scope_begin();
    tn_process_group *trainers = group_of_trainers(tn_init_process_group(NULL));
    tn_rpc *rpc = tn_rpc_new(NULL);
    tn_seed((uint64_t)tn_rpc_rank(rpc) << 32 | (uint64_t)settings.seed);
    tn_rpc_register_optimizer(rpc, "adam", make_adam, NULL, NULL);
    if (!trainers)
        tn_rpc_register(rpc, "table", give_table, tn_nn_embedding_bag(WORDS, WIDTH, TN_BAG_MEAN), NULL);
    tn_rpc_start(rpc, trainers ? NULL : SERVER);
    if (trainers)
        train(rpc, trainers, &settings);
    if (!tn_error())
        tn_rpc_shutdown(rpc);
    int status = cli_finish("remote_embedding");
    tn_rpc_shutdown(rpc);
    tn_scope_end(scope);
    return status;
}
