/* The gradient of each sample's loss: by vmap and grad, and by a loop on the tape. */
#include "models.h"
#include "workloads.h"

enum { FEATURES = 16, CLASSES = 4 };

static tn_list *sample_loss(tn_list *inputs, void *model) {
    tn_tensor *logits = tn_list_get(tn_functional_call(model, inputs, TN_LIST(tn_list_get(inputs, -2))), 0);
    return TN_LIST(tn_cross_entropy(logits, tn_list_get(inputs, -1), TN_REDUCE_MEAN));
}

static void mapped_step(const struct job *job) {
    tn_no_grad();
    tn_list *inputs = tn_module_parameters(job->model);
    int64_t count = tn_list_size(inputs);
    tn_list_extend(inputs, TN_LIST(job->input, job->other));
    tn_func_call(tn_func_vmap(tn_func_grad(tn_func_new(sample_loss, job->model, NULL), count), count), inputs);
}

static void looped_step(const struct job *job) {
    tn_list *parameters = tn_module_parameters(job->model), *all = tn_list_new();
    for (int64_t sample = 0; sample < tn_size(job->input, 0); sample++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *logits = tn_forward(job->model, tn_select(job->input, 0, sample));
        tn_tensor *loss = tn_cross_entropy(logits, tn_select(job->other, 0, sample), TN_REDUCE_MEAN);
        tn_list_extend(all, tn_autograd_grad(TN_LIST(loss), parameters, NULL, NULL));
        tn_scope_end(scope);
    }
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        tn_list *gradients = tn_list_new();
        for (int64_t at = i; at < tn_list_size(all); at += tn_list_size(parameters))
            tn_list_append(gradients, tn_list_get(all, at));
        tn_stack(gradients, 0);
    }
}

struct job per_sample(struct variant variant) {
    tn_module *model = perceptron(TN_DIMS(FEATURES, 64, 64, CLASSES));
    tn_module_to(model, variant.device, variant.dtype, TN_PRESERVE_FORMAT);
    return (struct job){.step = mapped_step,
                        .model = model,
                        .input = tn_randn(TN_DIMS(variant.batch, FEATURES), variant.dtype, variant.device),
                        .other = tn_randint(0, CLASSES, TN_DIMS(variant.batch), TN_INT64, variant.device)};
}

struct job per_sample_loop(struct variant variant) {
    struct job job = per_sample(variant);
    job.step = looped_step;
    return job;
}
