/* A policy learns to balance a pole on a cart, by REINFORCE.

       tensor-run -n 3 cartpole

   Rank 0 is the agent, and the others are observers, which simulate carts and ask it for each move. It answers them all
   with one forward pass, once the last has asked. */
#include "cli.h"

#include <math.h>
#include <pthread.h>
#include <tensor/rpc.h>

#define AGENT "agent"
#define DISCOUNT 0.98

enum { CARTS = 8, MOVES = 200 }; /* of an observer in one round */

struct settings {
    int64_t rounds, seed;
    double goal;
};

#define AT(member) offsetof(struct settings, member)

static const struct cli_program program = {
    .usage = "usage: tensor-run -n RANKS cartpole [OPTION...]\n",
    .options = {
        {"goal", 0, CLI_REAL, AT(goal), "180", 0, MOVES, "the mean length of an episode to reach, of at most 200"},
        {"rounds", 0, CLI_WHOLE, AT(rounds), "300", 1, CLI_MANY, "updates after which it gives up"},
        {"seed", 0, CLI_WHOLE, AT(seed), "0", 0, CLI_MANY, "for all random numbers"},
    }};

/* ---- An observer ---- */

enum { POSITION, SPEED, ANGLE, SPIN, STATE_SIZE };

static void reset(double *cart) {
    tn_tensor *noise = tn_rand(TN_DIMS(STATE_SIZE), TN_FLOAT64, tn_cpu());
    tn_read(tn_mul(tn_sub(noise, tn_float(0.5)), tn_float(0.1)), TN_FLOAT64, cart, STATE_SIZE);
}

/* One Euler step of the classic cart and pole. It tells whether the episode goes on. */
static bool push(double *cart, bool rightwards) {
    const double gravity = 9.8, pole_mass = 0.1, total_mass = 1.1, half_length = 0.5, seconds = 0.02;
    double force = rightwards ? 10 : -10, sine = sin(cart[ANGLE]), cosine = cos(cart[ANGLE]);
    double drive = (force + pole_mass * half_length * cart[SPIN] * cart[SPIN] * sine) / total_mass;
    double turn =
        (gravity * sine - cosine * drive) / (half_length * (4.0 / 3 - pole_mass * cosine * cosine / total_mass));
    cart[POSITION] += seconds * cart[SPEED];
    cart[SPEED] += seconds * (drive - pole_mass * half_length * turn * cosine / total_mass);
    cart[ANGLE] += seconds * cart[SPIN];
    cart[SPIN] += seconds * turn;
    return fabs(cart[POSITION]) < 2.4 && fabs(cart[ANGLE]) < 12 * M_PI / 180;
}

/* Plays a round, and gives [MOVES, CARTS] bools: whether that move ended an episode. */
static tn_rpc_values *play(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)args;
    (void)unused;
    double carts[CARTS][STATE_SIZE] = {0};
    bool falls[MOVES][CARTS] = {0};
    int observer = tn_rpc_rank(rpc) - 1;
    for (int cart = 0; cart < CARTS; cart++)
        reset(carts[cart]);
    for (int move = 0; move < MOVES && !tn_error(); move++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *states = tn_from_data(carts, TN_DIMS(CARTS, STATE_SIZE), TN_FLOAT64, tn_cpu());
        tn_rpc_values *answer = tn_rpc_sync(rpc, AGENT, "choose", TN_RPC_VALUES(tn_int(observer), states));
        bool rightwards[CARTS] = {0};
        tn_read(tn_select(tn_rpc_get_tensor(answer, 0), 0, observer), TN_BOOL, rightwards, CARTS);
        for (int cart = 0; cart < CARTS; cart++) {
            falls[move][cart] = !push(carts[cart], rightwards[cart]);
            if (falls[move][cart])
                reset(carts[cart]);
        }
        tn_scope_end(scope);
    }
    return TN_RPC_VALUES(tn_from_data(falls, TN_DIMS(MOVES, CARTS), TN_BOOL, tn_cpu()));
}

/* ---- The agent ---- */

struct agent {
    pthread_mutex_t lock;
    tn_module *policy; /* gives the logit of pushing rightwards */
    tn_optimizer *optimizer;
    tn_tensor *asked; /* [observers, CARTS, STATE_SIZE] */
    int observers, arrived;
    tn_future *choices;        /* for those that have asked */
    tn_list *states, *actions; /* of each move of this round */
};

static tn_distribution *odds(const struct agent *agent, tn_tensor *states) {
    return tn_bernoulli_distribution_from_logits(tn_squeeze_dim(tn_forward(agent->policy, states), -1));
}

/* It takes an observer's number and its carts, and answers with the moves of all observers. */
static tn_future *choose(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    (void)rpc;
    struct agent *agent = data;
    tn_no_grad();
    pthread_mutex_lock(&agent->lock);
    tn_future *answer = tn_ref(agent->choices);
    tn_copy_(tn_select(agent->asked, 0, tn_rpc_get_int(args, 0)), tn_rpc_get_tensor(args, 1));
    if (++agent->arrived == agent->observers) {
        tn_tensor *actions = tn_distribution_sample(odds(agent, agent->asked), TN_NO_DIMS, NULL);
        tn_list_append(agent->states, tn_clone(agent->asked));
        tn_list_append(agent->actions, actions);
        tn_future_set_result(answer, TN_RPC_VALUES(actions));
        tn_assign(agent->choices, tn_future_new());
        agent->arrived = 0;
    }
    pthread_mutex_unlock(&agent->lock);
    return answer;
}

/* Gives [MOVES, observers, CARTS] falls. */
static tn_tensor *play_round(tn_rpc *rpc, int observers) {
    tn_rpc_values *calls = tn_rpc_values_new();
    for (int rank = 1; rank <= observers; rank++)
        tn_rpc_values_append(calls, tn_rpc_async(rpc, tn_rpc_worker_name(rpc, rank), "play", NULL));
    tn_list *falls = tn_list_new();
    for (int i = 0; i < observers; i++)
        tn_list_append(falls, tn_rpc_get_tensor(tn_future_wait(tn_rpc_get(calls, i)), 0));
    return tn_stack(falls, 1);
}

/* A move is blamed for the fall that ends its episode, and the more so the sooner that comes. */
static void learn(struct agent *agent, tn_tensor *falls) {
    tn_tensor *blame = tn_to_dtype(falls, TN_FLOAT32);
    for (int move = MOVES - 2; move >= 0; move--) {
        tn_tensor *now = tn_select(blame, 0, move);
        tn_copy_(now, tn_maximum(now, tn_mul(tn_select(blame, 0, move + 1), tn_float(DISCOUNT))));
    }
    pthread_mutex_lock(&agent->lock);
    tn_tensor *chances = tn_distribution_log_prob(odds(agent, tn_stack(agent->states, 0)), tn_stack(agent->actions, 0));
    tn_optimizer_zero_grad(agent->optimizer);
    tn_backward(tn_mean(tn_mul(chances, tn_sub(blame, tn_mean(blame)))));
    tn_optimizer_step(agent->optimizer);
    tn_assign(agent->states, tn_list_new());
    tn_assign(agent->actions, tn_list_new());
    pthread_mutex_unlock(&agent->lock);
}

static void train(tn_rpc *rpc, struct agent *agent, const struct settings *settings) {
    double length = 0, carts = agent->observers * CARTS;
    for (long long round = 1; round <= settings->rounds && length < settings->goal && !tn_error(); round++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *falls = play_round(rpc, agent->observers);
        length = carts * MOVES / (carts + tn_item(tn_sum(falls)));
        learn(agent, falls);
        if (!tn_error())
            printf("round %lld  episode length %.1f\n", round, length);
        tn_scope_end(scope);
    }
    if (length < settings->goal)
        tn_error_set(TN_ERROR_USER, "the episodes are still shorter than %g", settings->goal);
}

static void agent_init(struct agent *agent, int observers) {
    if (observers < 1)
        tn_error_set(TN_ERROR_USER, "it needs a rank for the agent, and at least one for an observer");
    tn_adam_options options = tn_adam_defaults();
    options.lr = 0.02;
    agent->policy = TN_SEQUENTIAL(tn_nn_linear(STATE_SIZE, 32, true), tn_nn_relu(), tn_nn_linear(32, 1, true));
    agent->optimizer = tn_adam(tn_module_parameters(agent->policy), &options);
    agent->asked = tn_zeros(TN_DIMS(observers, CARTS, STATE_SIZE), TN_FLOAT32, tn_cpu());
    agent->observers = observers;
    agent->choices = tn_future_new();
    agent->states = tn_list_new();
    agent->actions = tn_list_new();
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = {0};
    struct cli_call call = cli_parse(&program, argc, argv, &settings);
    cli_expect_arguments(&call, 0, 0, "");
    tn_scope scope = tn_scope_begin();
    tn_rpc *rpc = tn_rpc_new(NULL);
    tn_seed((uint64_t)tn_rpc_rank(rpc) << 32 | (uint64_t)settings.seed);
    struct agent agent = {.lock = PTHREAD_MUTEX_INITIALIZER};
    if (tn_rpc_rank(rpc) == 0) {
        agent_init(&agent, tn_rpc_world_size(rpc) - 1);
        tn_rpc_register_deferred(rpc, "choose", choose, &agent, NULL);
        tn_rpc_start(rpc, AGENT);
        train(rpc, &agent, &settings);
    } else {
        tn_rpc_register(rpc, "play", play, NULL, NULL);
        tn_rpc_start(rpc, NULL);
    }
    if (!tn_error())
        tn_rpc_shutdown(rpc);
    int status = cli_finish("cartpole");
    tn_rpc_shutdown(rpc);
    tn_scope_end(scope);
    return status;
}
