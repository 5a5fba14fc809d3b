/* Optimizers, with PyTorch's updates and options, and gradient clipping. */
#ifndef TENSOR_OPTIM_H
#define TENSOR_OPTIM_H

#include <tensor/base.h>

typedef struct tn_optimizer tn_optimizer;

/* ---- Stepping ---- */

/* Updates each parameter that has a gradient. It allocates all that it needs first, so running out of memory changes
   no parameter. It refuses the gradients of a failed backward pass. It never waits for a GPU.

   A parameter's state is made on its first update, and follows it to another device, dtype or memory format. Neither
   can happen while a CUDA graph is being captured, so take one step before that. */
TN_API tn_status tn_optimizer_step(tn_optimizer *optimizer);
/* The same, unless `skip` is not zero: then no parameter, state or step count changes its value. `skip` has one
   element, of any dtype; NULL skips nothing. One on a GPU is read there, so the host does not wait, unless some
   parameter is on the CPU. */
TN_API tn_status tn_optimizer_step_unless(tn_optimizer *optimizer, tn_tensor *skip);

/* Zeroes the gradients, computes the loss, runs its backward pass, and returns it; or records an error. It runs in a
   scope of its own, with grad mode on, and cannot step the optimizer, save or load its state, or add a group. */
typedef tn_tensor *(*tn_closure)(void *data);
/* Calls the closure and steps; L-BFGS calls it many times. Returns the first loss. The closure is not kept. */
TN_API tn_tensor *tn_optimizer_step_with(tn_optimizer *optimizer, tn_closure closure, void *data);

/* Drops the gradients. */
TN_API tn_status tn_optimizer_zero_grad(tn_optimizer *optimizer);

/* ---- Groups of parameters, and their options. The parameters that an optimizer is made with are group 0. ---- */

/* Adds parameters as the next group, with the options that the optimizer was made with. Returns the group's number,
   or -1: tn_optimizer_set_option(optimizer, tn_optimizer_add_group(optimizer, biases), "weight_decay", 0). */
TN_API int64_t tn_optimizer_add_group(tn_optimizer *optimizer, tn_list *parameters);
TN_API int64_t tn_optimizer_group_count(tn_optimizer *optimizer);
/* The parameters of all groups in order, or of one group. */
TN_API tn_list *tn_optimizer_parameters(tn_optimizer *optimizer);
TN_API tn_list *tn_optimizer_group_parameters(tn_optimizer *optimizer, int64_t group);

/* An option's name is that of its member in the options struct, and a bool is 0 or 1. Schedules can also set
   "initial_lr"; until then a group does not have it, and it reads as NaN. To get or set another name is an error. */
TN_API bool tn_optimizer_has_option(tn_optimizer *optimizer, int64_t group, const char *name);
TN_API double tn_optimizer_get_option(tn_optimizer *optimizer, int64_t group, const char *name);
/* Takes what the struct's member would. It is an error during the capture of a CUDA graph. A graph that was captured
   follows "lr", "weight_decay", "beta1", "beta2", and "momentum" if that was not 0; for the rest, capture again. */
TN_API tn_status tn_optimizer_set_option(tn_optimizer *optimizer, int64_t group, const char *name, double value);
/* The same for "lr". */
TN_API double tn_optimizer_get_lr(tn_optimizer *optimizer, int64_t group);
TN_API tn_status tn_optimizer_set_lr(tn_optimizer *optimizer, int64_t group, double lr);

/* ---- Saved state ---- */

/* The options of each group and the state of each parameter, under names such as "param_groups.0.lr" and
   "state.3.exp_avg"; docs/optimizers.md has the format. As in PyTorch, the state is shared and not copied, so a later
   step or load may change it; tn_list_clone makes a snapshot. */
TN_API tn_list *tn_optimizer_state_dict(tn_optimizer *optimizer);
/* Copies such a list, from any device, into an optimizer of the same kind with groups of the same sizes. Steps then
   give the bits that the saved optimizer's would. A failure names the entries at fault, and changes nothing.
   State is overwritten where it lies, so a captured graph stays valid if the list has an entry for all of it. */
TN_API tn_status tn_optimizer_load_state_dict(tn_optimizer *optimizer, tn_list *state);

/* ---- Sharing the parameters out among several optimizers, as ZeRO does between processes ---- */

/* The callbacks run with grad mode off, and fail by recording an error. They cannot step the optimizer, save or load
   its state, or add a group. */
typedef struct tn_optimizer_partition {
    size_t size; /* sizeof(tn_optimizer_partition) */
    /* Whether this optimizer updates the parameter at that index of tn_optimizer_parameters. The answer for an index
       never changes. */
    bool (*owns)(tn_optimizer *optimizer, int64_t index, void *data);
    /* Both may be NULL. `skip` is as tn_optimizer_step_unless got it. The second is called at the end of every step,
       even with an error pending. */
    void (*before_step)(tn_optimizer *optimizer, tn_tensor *skip, void *data);
    void (*after_step)(tn_optimizer *optimizer, void *data);
} tn_optimizer_partition;

/* From now on, the optimizer has no state for a parameter that it does not own. Its state dict has the entry
   "state.P.elsewhere" for each such parameter, and a load ignores all their entries. It can be done once, and not to
   L-BFGS, whose parameters share one state. `destroy(data)` is called when the optimizer goes, or at once on failure.
 */
TN_API tn_status tn_optimizer_set_partition(tn_optimizer *optimizer, const tn_optimizer_partition *partition,
                                            void *data, tn_destructor destroy);
/* The `data` of the optimizer's partition, if that has the same `owns`; otherwise NULL, with no error. */
TN_API void *tn_optimizer_partition_data(tn_optimizer *optimizer, const tn_optimizer_partition *partition);

/* ---- Clipping gradients ----

   These pass over NULL items, and parameters that have no gradient. They do not wait for a GPU, unless
   `error_if_nonfinite` is set or the tensors lie on both the CPU and a GPU. */

/* The norm of the tensors' norms, as a 0-d tensor on the first one's device. It is float64 if any tensor has
   double precision, and otherwise float32. `norm_type` is as in tn_linalg_vector_norm. With no elements it is 0. */
TN_API tn_tensor *tn_get_total_norm(tn_list *tensors, double norm_type);
/* Multiplies the gradients by min(1, max_norm / (total_norm + 1e-6)). */
TN_API tn_status tn_clip_grads_with_norm_(tn_list *parameters, double max_norm, tn_tensor *total_norm);
/* The two in turn. Returns the norm from before clipping. The plain form takes the 2-norm, whether finite or not. */
TN_API tn_tensor *tn_clip_grad_norm_(tn_list *parameters, double max_norm);
TN_API tn_tensor *tn_clip_grad_norm_with_(tn_list *parameters, double max_norm, double norm_type,
                                          bool error_if_nonfinite);
/* Clamps real gradients to [-clip_value, clip_value]. */
TN_API tn_status tn_clip_grad_value_(tn_list *parameters, double clip_value);

/* ---- Your own optimizer ---- */

typedef struct tn_optimizer_option {
    const char *name;
    double value; /* what each group starts with */
} tn_optimizer_option;

/* One parameter's turn in a step. The library makes this, and may append members. */
typedef struct tn_parameter_update {
    tn_optimizer *optimizer;
    int64_t group;
    int64_t index; /* in tn_optimizer_parameters */
    tn_tensor *parameter, *grad;
    tn_list *state;   /* as `make_state` named it */
    tn_list *options; /* by name, as 0-d float64 tensors on the parameter's device, which a captured graph follows */
} tn_parameter_update;

/* The callbacks run in a scope of their own, with grad mode off, and fail by recording an error. They cannot step the
   optimizer, save or load its state, or add a group. */
typedef struct tn_optimizer_rule {
    size_t size;      /* sizeof(tn_optimizer_rule) */
    const char *name; /* without a dot, and not "state"; it marks saved state as this optimizer's */
    /* At most 256, of which one is "lr". The rest take any value but NaN. A name has at most 255 bytes. */
    const tn_optimizer_option *options;
    int64_t option_count;
    /* Appends a parameter's first state to `state`, as new tensors with distinct names. It is called again when the
       parameter moves or state is loaded, and the values are then copied into what it made. NULL means no state. */
    void (*make_state)(tn_list *state, tn_tensor *parameter, void *data);
    /* Changes the parameter and the tensors of its state, in place. If it fails, the updates so far remain.
       Under tn_optimizer_step_unless it is given copies, which are kept only if the step is not skipped. */
    void (*update)(const tn_parameter_update *update, void *data);
} tn_optimizer_rule;

/* The rule and its strings are copied. `destroy(data)` is called when the optimizer goes, or at once on failure. */
TN_API tn_optimizer *tn_optimizer_new(const tn_optimizer_rule *rule, tn_list *parameters, void *data,
                                      tn_destructor destroy);

/* ---- The optimizers ----

   `parameters` are one or more distinct leaves, and `options` may be NULL. A complex element counts as two reals.
   An option is finite and not negative, unless its comment says otherwise. */

/* Stochastic gradient descent. */
typedef struct tn_sgd_options {
    size_t size;
    double lr;           /* 0.001 */
    double momentum;     /* 0 */
    double dampening;    /* 0 */
    double weight_decay; /* 0 */
    bool nesterov;       /* false; needs momentum, and no dampening */
    bool maximize;       /* false */
    uint8_t reserved[6];
} tn_sgd_options;

TN_API tn_optimizer *tn_sgd(tn_list *parameters, const tn_sgd_options *options);
TN_API void tn_sgd_options_init(tn_sgd_options *options, size_t size);
static inline tn_sgd_options tn_sgd_defaults(void) {
    tn_sgd_options options;
    tn_sgd_options_init(&options, sizeof options);
    return options;
}

/* Adam, whose weight decay is added to the gradient. */
typedef struct tn_adam_options {
    size_t size;
    double lr;                   /* 0.001 */
    double beta1;                /* 0.9; below 1 */
    double beta2;                /* 0.999; below 1 */
    double eps;                  /* 1e-8 */
    double weight_decay;         /* 0 */
    bool amsgrad;                /* false */
    bool maximize;               /* false */
    bool decoupled_weight_decay; /* false; with true, it decays as in AdamW */
    uint8_t reserved[5];
} tn_adam_options;

TN_API tn_optimizer *tn_adam(tn_list *parameters, const tn_adam_options *options);
TN_API void tn_adam_options_init(tn_adam_options *options, size_t size);
static inline tn_adam_options tn_adam_defaults(void) {
    tn_adam_options options;
    tn_adam_options_init(&options, sizeof options);
    return options;
}

/* Adam, with weight decay that shrinks the parameter itself. */
typedef struct tn_adamw_options {
    size_t size;
    double lr;           /* 0.001 */
    double beta1;        /* 0.9; below 1 */
    double beta2;        /* 0.999; below 1 */
    double eps;          /* 1e-8 */
    double weight_decay; /* 0.01 */
    bool amsgrad;        /* false */
    bool maximize;       /* false */
    uint8_t reserved[6];
} tn_adamw_options;

TN_API tn_optimizer *tn_adamw(tn_list *parameters, const tn_adamw_options *options);
TN_API void tn_adamw_options_init(tn_adamw_options *options, size_t size);
static inline tn_adamw_options tn_adamw_defaults(void) {
    tn_adamw_options options;
    tn_adamw_options_init(&options, sizeof options);
    return options;
}

/* Adam with the infinity norm. */
typedef struct tn_adamax_options {
    size_t size;
    double lr;           /* 0.002 */
    double beta1;        /* 0.9; below 1 */
    double beta2;        /* 0.999; below 1 */
    double eps;          /* 1e-8 */
    double weight_decay; /* 0 */
    bool maximize;       /* false */
    uint8_t reserved[7];
} tn_adamax_options;

TN_API tn_optimizer *tn_adamax(tn_list *parameters, const tn_adamax_options *options);
TN_API void tn_adamax_options_init(tn_adamax_options *options, size_t size);
static inline tn_adamax_options tn_adamax_defaults(void) {
    tn_adamax_options options;
    tn_adamax_options_init(&options, sizeof options);
    return options;
}

/* Adam with Nesterov's momentum. */
typedef struct tn_nadam_options {
    size_t size;
    double lr;                   /* 0.002 */
    double beta1;                /* 0.9; below 1 */
    double beta2;                /* 0.999; below 1 */
    double eps;                  /* 1e-8 */
    double weight_decay;         /* 0 */
    double momentum_decay;       /* 0.004 */
    bool decoupled_weight_decay; /* false; with true, it decays as in AdamW */
    bool maximize;               /* false */
    uint8_t reserved[6];
} tn_nadam_options;

TN_API tn_optimizer *tn_nadam(tn_list *parameters, const tn_nadam_options *options);
TN_API void tn_nadam_options_init(tn_nadam_options *options, size_t size);
static inline tn_nadam_options tn_nadam_defaults(void) {
    tn_nadam_options options;
    tn_nadam_options_init(&options, sizeof options);
    return options;
}

/* Adam with a rectified rate in its early steps. */
typedef struct tn_radam_options {
    size_t size;
    double lr;                   /* 0.001 */
    double beta1;                /* 0.9; below 1 */
    double beta2;                /* 0.999; below 1 */
    double eps;                  /* 1e-8 */
    double weight_decay;         /* 0 */
    bool decoupled_weight_decay; /* false; with true, it decays as in AdamW */
    bool maximize;               /* false */
    uint8_t reserved[6];
} tn_radam_options;

TN_API tn_optimizer *tn_radam(tn_list *parameters, const tn_radam_options *options);
TN_API void tn_radam_options_init(tn_radam_options *options, size_t size);
static inline tn_radam_options tn_radam_defaults(void) {
    tn_radam_options options;
    tn_radam_options_init(&options, sizeof options);
    return options;
}

/* Divides by the root of the sum of all squared gradients. */
typedef struct tn_adagrad_options {
    size_t size;
    double lr;                        /* 0.01 */
    double lr_decay;                  /* 0 */
    double weight_decay;              /* 0 */
    double initial_accumulator_value; /* 0 */
    double eps;                       /* 1e-10 */
    bool maximize;                    /* false */
    uint8_t reserved[7];
} tn_adagrad_options;

TN_API tn_optimizer *tn_adagrad(tn_list *parameters, const tn_adagrad_options *options);
TN_API void tn_adagrad_options_init(tn_adagrad_options *options, size_t size);
static inline tn_adagrad_options tn_adagrad_defaults(void) {
    tn_adagrad_options options;
    tn_adagrad_options_init(&options, sizeof options);
    return options;
}

/* Scales by the ratio of recent updates to recent gradients. */
typedef struct tn_adadelta_options {
    size_t size;
    double lr;           /* 1 */
    double rho;          /* 0.9; at most 1 */
    double eps;          /* 1e-6 */
    double weight_decay; /* 0 */
    bool maximize;       /* false */
    uint8_t reserved[7];
} tn_adadelta_options;

TN_API tn_optimizer *tn_adadelta(tn_list *parameters, const tn_adadelta_options *options);
TN_API void tn_adadelta_options_init(tn_adadelta_options *options, size_t size);
static inline tn_adadelta_options tn_adadelta_defaults(void) {
    tn_adadelta_options options;
    tn_adadelta_options_init(&options, sizeof options);
    return options;
}

/* Divides by the root of a moving average of squared gradients. */
typedef struct tn_rmsprop_options {
    size_t size;
    double lr;           /* 0.01 */
    double alpha;        /* 0.99 */
    double eps;          /* 1e-8 */
    double weight_decay; /* 0 */
    double momentum;     /* 0 */
    bool centered;       /* false */
    bool maximize;       /* false */
    uint8_t reserved[6];
} tn_rmsprop_options;

TN_API tn_optimizer *tn_rmsprop(tn_list *parameters, const tn_rmsprop_options *options);
TN_API void tn_rmsprop_options_init(tn_rmsprop_options *options, size_t size);
static inline tn_rmsprop_options tn_rmsprop_defaults(void) {
    tn_rmsprop_options options;
    tn_rmsprop_options_init(&options, sizeof options);
    return options;
}

/* Resilient backpropagation, which follows the gradient's sign alone. */
typedef struct tn_rprop_options {
    size_t size;
    double lr;            /* 0.01; an element's first step size */
    double etaminus;      /* 0.5; above 0 and below 1 */
    double etaplus;       /* 1.2; above 1 */
    double step_size_min; /* 1e-6 */
    double step_size_max; /* 50; may be INFINITY */
    bool maximize;        /* false */
    uint8_t reserved[7];
} tn_rprop_options;

TN_API tn_optimizer *tn_rprop(tn_list *parameters, const tn_rprop_options *options);
TN_API void tn_rprop_options_init(tn_rprop_options *options, size_t size);
static inline tn_rprop_options tn_rprop_defaults(void) {
    tn_rprop_options options;
    tn_rprop_options_init(&options, sizeof options);
    return options;
}

/* Averaged SGD. The averages are the entries "ax" of the state dict. */
typedef struct tn_asgd_options {
    size_t size;
    double lr;           /* 0.01 */
    double lambd;        /* 0.0001 */
    double alpha;        /* 0.75; may be negative */
    double t0;           /* 1e6, the step at which averaging starts; may be negative */
    double weight_decay; /* 0 */
    bool maximize;       /* false */
    uint8_t reserved[7];
} tn_asgd_options;

TN_API tn_optimizer *tn_asgd(tn_list *parameters, const tn_asgd_options *options);
TN_API void tn_asgd_options_init(tn_asgd_options *options, size_t size);
static inline tn_asgd_options tn_asgd_defaults(void) {
    tn_asgd_options options;
    tn_asgd_options_init(&options, sizeof options);
    return options;
}

/* Keeps the squared gradients of a matrix as a row and a column. For real parameters. */
typedef struct tn_adafactor_options {
    size_t size;
    double lr;           /* 0.01 */
    double beta2_decay;  /* -0.8; not above 0 */
    double eps1;         /* NaN, which means the epsilon of the parameter's dtype */
    double eps2;         /* 0.001 */
    double d;            /* 1; at least 1 */
    double weight_decay; /* 0 */
    bool maximize;       /* false */
    uint8_t reserved[7];
} tn_adafactor_options;

TN_API tn_optimizer *tn_adafactor(tn_list *parameters, const tn_adafactor_options *options);
TN_API void tn_adafactor_options_init(tn_adafactor_options *options, size_t size);
static inline tn_adafactor_options tn_adafactor_defaults(void) {
    tn_adafactor_options options;
    tn_adafactor_options_init(&options, sizeof options);
    return options;
}

/* How Muon scales the rate of a matrix. */
typedef enum tn_muon_adjustment {
    TN_MUON_ORIGINAL = 0,       /* by sqrt(max(1, rows / columns)) */
    TN_MUON_MATCH_RMS_ADAMW = 1 /* by 0.2 * sqrt(max(rows, columns)) */
} tn_muon_adjustment;

/* Momentum, made nearly orthogonal by Newton-Schulz steps in bfloat16. For real matrices only. */
typedef struct tn_muon_options {
    size_t size;
    double lr;                       /* 0.001 */
    double weight_decay;             /* 0.1 */
    double momentum;                 /* 0.95 */
    double ns_a;                     /* 3.4445; these three coefficients may be negative */
    double ns_b;                     /* -4.775 */
    double ns_c;                     /* 2.0315 */
    double eps;                      /* 1e-7 */
    int64_t ns_steps;                /* 5; below 100 */
    tn_muon_adjustment adjust_lr_fn; /* TN_MUON_ORIGINAL */
    bool nesterov;                   /* true */
    uint8_t reserved[3];
} tn_muon_options;

TN_API tn_optimizer *tn_muon(tn_list *parameters, const tn_muon_options *options);
TN_API void tn_muon_options_init(tn_muon_options *options, size_t size);
static inline tn_muon_options tn_muon_defaults(void) {
    tn_muon_options options;
    tn_muon_options_init(&options, sizeof options);
    return options;
}

typedef enum tn_line_search { TN_LINE_SEARCH_NONE = 0, TN_LINE_SEARCH_STRONG_WOLFE = 1 } tn_line_search;

/* Limited-memory BFGS. It has one group, on one device, and steps only through tn_optimizer_step_with. It waits for a
   GPU, so it cannot be captured. If a step fails, the parameters and the state are put back as they were. */
typedef struct tn_lbfgs_options {
    size_t size;
    double lr;                     /* 1 */
    int64_t max_iter;              /* 20 iterations in a step */
    int64_t max_eval;              /* TN_NONE, which means max_iter * 5 / 4 calls of the closure */
    double tolerance_grad;         /* 1e-7; negative for none */
    double tolerance_change;       /* 1e-9; negative for none */
    int64_t history_size;          /* 100; at least 1 */
    tn_line_search line_search_fn; /* TN_LINE_SEARCH_NONE */
    uint8_t reserved[4];
} tn_lbfgs_options;

TN_API tn_optimizer *tn_lbfgs(tn_list *parameters, const tn_lbfgs_options *options);
TN_API void tn_lbfgs_options_init(tn_lbfgs_options *options, size_t size);
static inline tn_lbfgs_options tn_lbfgs_defaults(void) {
    tn_lbfgs_options options;
    tn_lbfgs_options_init(&options, sizeof options);
    return options;
}

#endif
