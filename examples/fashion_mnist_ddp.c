/* fashion_mnist on several processes, each of which takes its share of every batch.

       tensor-run -n 2 fashion_mnist_ddp
       torchrun --no-python --nproc-per-node 2 --max-restarts 3 fashion_mnist_ddp --checkpoint run.safetensors */
#include "fashion_net.h"

#include <tensor/distributed.h>
#include <unistd.h>

struct settings {
    struct fashion_settings common;
    const char *checkpoint;
    int64_t save_every;
};

#define AT(member) offsetof(struct settings, member)

static const struct cli_program program = {
    .usage = "usage: tensor-run -n RANKS fashion_mnist_ddp [OPTION...]\n"
             "On GPUs, each rank of a machine takes the next one, starting at --device.\n",
    .options = {
        FASHION_OPTIONS,
        {"checkpoint", 0, CLI_TEXT, AT(checkpoint), NULL, 0, 0, "a file to save to, and to resume from if it exists"},
        {"save-every", 0, CLI_WHOLE, AT(save_every), "100", 1, CLI_MANY, "steps between checkpoints"},
    }};

struct job {
    const struct settings *settings;
    tn_process_group *world;
    int rank, ranks;
    tn_training_state run;
    tn_module *replica; /* runs run.model, and averages its gradients over the ranks */
};

static bool reports(const struct job *job) {
    return job->rank == 0 && !tn_error();
}

/* Combines one number from each rank. */
static int64_t over_ranks(const struct job *job, tn_collective_op op, int64_t number) {
    if (tn_error())
        return -1;
    tn_tensor *result = tn_from_data(&number, TN_NO_DIMS, TN_INT64, job->settings->common.device);
    tn_all_reduce(result, op, job->world);
    return tn_item_int(result);
}

/* ---- Checkpoints. All ranks hold the same state, so the first saves it and all load it. ---- */

/* What a resumed run must repeat. */
static tn_tensor *plan_of(const struct job *job) {
    const struct fashion_settings *common = &job->settings->common;
    const int64_t plan[] = {common->epochs, common->seed, common->autocast, job->ranks};
    return tn_from_data(plan, TN_DIMS(sizeof plan / sizeof *plan), TN_INT64, tn_cpu());
}

static void resume(struct job *job) {
    const char *path = job->settings->checkpoint;
    tn_training_state *run = &job->run;
    run->extra = tn_list_new();
    tn_list_append_named(run->extra, "plan", plan_of(job));
    if (access(path, F_OK) == 0)
        tn_load_training_state(run, path);
    if (!tn_equal(tn_list_find(run->extra, "plan"), plan_of(job)))
        tn_error_set(TN_ERROR_USER, "the run in %s had another --epochs, --seed, --autocast or number of ranks", path);
    int64_t earliest = over_ranks(job, TN_COLLECTIVE_MIN, run->step);
    if (over_ranks(job, TN_COLLECTIVE_MAX, run->step) != earliest)
        tn_error_set(TN_ERROR_USER, "%s is not the same on all ranks: put it on storage that they share", path);
    if (run->step > 0 && reports(job))
        printf("resuming after step %lld\n", (long long)run->step);
}

static void save_if_due(const struct job *job) {
    const struct settings *settings = job->settings;
    if (job->rank != 0 || !settings->checkpoint || job->run.step % settings->save_every != 0)
        return;
    if (tn_save_training_state(&job->run, settings->checkpoint) == TN_OK)
        printf("saved step %lld\n", (long long)job->run.step);
}

/* ---- Training ---- */

/* The ranks shuffle alike and deal the items out, so together they take fashion_mnist's number of steps. */
static tn_loader *share_of_batches(const struct job *job, tn_dataset *dataset) {
    tn_sampler *whole = tn_random_sampler(tn_dataset_size(dataset));
    tn_loader_options options = tn_loader_defaults();
    options.sampler = tn_distributed_sampler(whole, job->ranks, job->rank, job->settings->common.seed, false);
    options.batch_size = (FASHION_BATCH + job->ranks - 1) / job->ranks;
    return tn_loader_new(dataset, &options);
}

/* Dropout must differ between ranks, yet the checkpoint holds only the first rank's random state. */
static void seed_step(const struct job *job) {
    uint64_t turn = (uint64_t)(job->run.step * job->ranks + job->rank + 1);
    tn_seed(turn << 32 | (uint64_t)job->settings->common.seed);
}

static void report_if_due(const struct job *job, tn_tensor *loss, double start) {
    tn_loader *loader = job->run.loader;
    int64_t done = tn_loader_position(loader), length = tn_loader_batch_count(loader);
    if (done % FASHION_BATCHES_IN_REPORT != 0 && done != length)
        return;
    tn_all_reduce(loss, TN_COLLECTIVE_AVG, job->world);
    double mean = tn_item(loss);
    if (reports(job))
        printf("epoch %lld  batch %3lld/%lld  loss %.4f  %.0f s\n", (long long)tn_loader_epoch(loader) + 1,
               (long long)done, (long long)length, mean, seconds_now() - start);
}

static void train(struct job *job) {
    const struct fashion_settings *common = &job->settings->common;
    double start = seconds_now();
    while (tn_loader_epoch(job->run.loader) < common->epochs && !tn_error()) {
        for (tn_list *batch; (batch = tn_loader_next(job->run.loader)); tn_free(batch)) {
            tn_scope step = tn_scope_begin();
            seed_step(job);
            report_if_due(job, fashion_step(&job->run, job->replica, batch, common), start);
            save_if_due(job);
            tn_scope_end(step);
        }
    }
}

/* A distributed sampler would repeat items to even out the shares, so each rank takes a slice instead. */
static double accuracy(const struct job *job, tn_dataset *dataset) {
    int64_t count = tn_dataset_size(dataset);
    tn_dataset *share = fashion_slice(dataset, count * job->rank / job->ranks, count * (job->rank + 1) / job->ranks);
    int64_t correct = fashion_count_correct(job->run.model, share, &job->settings->common);
    return (double)over_ranks(job, TN_COLLECTIVE_SUM, correct) / (double)count;
}

static void train_and_test(const struct settings *settings) {
    const struct fashion_settings *common = &settings->common;
    tn_process_group *world = tn_init_process_group(NULL);
    tn_dataset *training = fashion_load(common, "train"), *test = fashion_load(common, "t10k");
    if (tn_error())
        return;
    struct job job = {
        .settings = settings, .world = world, .rank = tn_get_rank(world), .ranks = tn_get_world_size(world)};
    job.run = fashion_new_run(share_of_batches(&job, training), fashion_usual, common);
    if (settings->checkpoint)
        resume(&job);
    if (tn_error())
        return;
    job.replica = tn_ddp(job.run.model, world, NULL);
    if (reports(&job))
        printf("training on %s, world size %d\n", tn_device_name(common->device), job.ranks);
    train(&job);
    double score = accuracy(&job, test);
    if (reports(&job))
        printf("test accuracy %.4f\n", score);
}

int main(int argc, char **argv) {
    struct settings settings = {0};
    fashion_start(&program, argc, argv, &settings.common);
    if (settings.common.device.type == TN_DEVICE_CUDA)
        settings.common.device.index += tn_get_local_rank();
    tn_scope scope = tn_scope_begin();
    train_and_test(&settings);
    /* Once the group closes, the other ranks fail and the launcher ends this one. So an error is printed first. */
    int status = cli_finish("fashion_mnist_ddp");
    tn_scope_end(scope);
    return status;
}
