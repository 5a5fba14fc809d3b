/* Joining neighbouring pointwise steps into calls of _pointwise_chain_, which reads each operand once and stores only
   the results that something else needs. A chain has one shape, and computes in float or in double. */
#include "graph/runner/plan.h"
#include "math/chain.h"
#include "ops/ops.h"

/* One array of a step. */
struct term {
    const tn_array *array;
    const struct use *use;
};

struct chain {
    const struct plan *plan;
    const struct step *steps; /* one for each link */
    tn_dtype dtype;
    chain_link links[CHAIN_MOST_LINKS];
    struct term operands[CHAIN_MOST_ARRAYS];
    double numbers[CHAIN_MOST_NUMBERS];
    int link_count, operand_count, number_count;
};

static struct term term_of(const struct step *step, const tn_array *array) {
    return (struct term){array, step_use(step, array)};
}

static struct term result_of(const struct chain *chain, int link) {
    return term_of(&chain->steps[link], &chain->steps[link].call.results[0]);
}

static bool are_same(struct term a, struct term b) {
    return a.use->buffer == b.use->buffer && a.use->offset == b.use->offset && a.array->dtype == b.array->dtype &&
           array_same_layout(a.array, b.array);
}

/* Whether the two may share memory other than element for element, so that one pass could not keep their order. */
static bool clash(struct term a, struct term b) {
    return a.use->buffer == b.use->buffer && a.use->offset < b.use->offset + b.use->bytes &&
           b.use->offset < a.use->offset + a.use->bytes && !are_same(a, b);
}

/* ---- Links ---- */

static tn_dtype computed_in(tn_dtype dtype) {
    return dtype == TN_FLOAT64 ? dtype : tn_dtype_is_floating_point(dtype) ? TN_FLOAT32 : TN_DTYPE_AUTO;
}

/* The step's formula; or -1 if it has none for reals, or if a user's kernel stands in for it. */
static int formula_of(const struct step *step) {
    const struct kernel *first = step->entry ? step->entry->kernels[step->device->id.type] : NULL;
    if (!first || !first->built_in || !(step->entry->op.tags & TN_OP_POINTWISE) || !computed_in(step->call.dtype))
        return -1;
    for (int formula = 0; formula < CHAIN_FORMULAS; formula++)
        if (chain_formula(formula)->takes_reals && strcmp(chain_formula(formula)->op, step->entry->schema.name) == 0)
            return formula;
    return -1;
}

/* Gives each of these three a value's number, or -1 if the chain cannot take it. */
static int number_value(struct chain *chain, double number) {
    int at = 0;
    while (at < chain->number_count &&
           !(chain->numbers[at] == number && !__builtin_signbit(chain->numbers[at]) == !__builtin_signbit(number)))
        at++;
    if (at == CHAIN_MOST_NUMBERS)
        return -1;
    chain->numbers[at] = number;
    chain->number_count += at == chain->number_count;
    return CHAIN_FIRST_NUMBER + at;
}

static int operand_value(struct chain *chain, struct term term) {
    for (int link = chain->link_count - 1; link >= 0; link--) {
        if (are_same(term, result_of(chain, link)))
            return CHAIN_FIRST_LINK + link;
        if (clash(term, result_of(chain, link)))
            return -1;
    }
    for (int at = 0; at < chain->operand_count; at++)
        if (are_same(term, chain->operands[at]))
            return at;
    if (chain->operand_count == CHAIN_MOST_ARRAYS - 1 || !device_equal(term.array->device, chain->steps->device->id))
        return -1;
    chain->operands[chain->operand_count] = term;
    return chain->operand_count++;
}

static int value_of(struct chain *chain, struct term term) {
    if (tn_dtype_is_complex(term.array->dtype))
        return -1;
    struct buffer *buffer = term.use->buffer == NO_BUFFER ? NULL : &chain->plan->buffers[term.use->buffer];
    if (buffer && (buffer->varies || term.array->numel != 1 || term.array->device.type != TN_DEVICE_CPU))
        return operand_value(chain, term);
    tn_array number = *term.array;
    if (buffer) {
        number.data = (char *)chain->plan->places[term.use->buffer].data + term.use->offset;
        buffer->relied_on = true;
    }
    /* Through a double, a large integer would be rounded twice. */
    bool whole = number.dtype == TN_INT64 && chain->dtype == TN_FLOAT32;
    return number_value(chain, whole ? (double)(float)tn_array_int(&number) : tn_array_float(&number));
}

static bool result_fits(const struct chain *chain, struct term result) {
    if (!chain_stores(result.array->dtype) || !array_same_shape(result.array, result_of(chain, 0).array))
        return false;
    for (int at = 0; at < chain->operand_count; at++)
        if (clash(result, chain->operands[at]))
            return false;
    for (int link = 0; link < chain->link_count; link++)
        if (clash(result, result_of(chain, link)))
            return false;
    return true;
}

/* Adds the next step. If that cannot be, it gives false and leaves the chain unfit for use. */
static bool extend(struct chain *chain) {
    const struct step *step = &chain->steps[chain->link_count];
    int formula = formula_of(step);
    if (formula < 0 || step->device != chain->steps->device || computed_in(step->call.dtype) != chain->dtype)
        return false;
    chain_link *link = &chain->links[chain->link_count];
    *link = (chain_link){.formula = formula, .dtype = step->call.results[0].dtype};
    for (int i = 0; i < chain_formula(formula)->inputs; i++) {
        const tn_array *input = step->call.args[formula == CHAIN_COPY ? 1 : i].array;
        /* A conversion may go through a wider type than the chain's. */
        if (formula == CHAIN_COPY && input->dtype != TN_BOOL && computed_in(input->dtype) != chain->dtype)
            return false;
        link->inputs[i] = value_of(chain, term_of(step, input));
        if (link->inputs[i] < 0)
            return false;
    }
    if (!result_fits(chain, result_of(chain, chain->link_count)))
        return false;
    chain->link_count++;
    return true;
}

/* Numbers the links whose results must reach memory, and counts them. */
static int choose_results(struct chain *chain) {
    int64_t last_step = chain->steps - chain->plan->steps + chain->link_count - 1;
    int count = 0;
    for (int link = 0; link < chain->link_count; link++) {
        const struct buffer *buffer = &chain->plan->buffers[result_of(chain, link).use->buffer];
        bool needed = buffer->origin != FROM_RUN || buffer->last_step > last_step;
        for (int later = link + 1; later < chain->link_count; later++)
            needed = needed && !are_same(result_of(chain, link), result_of(chain, later));
        chain->links[link].result = needed ? count++ : CHAIN_NOT_STORED;
    }
    return count;
}

/* The longest chain that starts at a step. */
static struct chain longest_chain(const struct plan *plan, int64_t first) {
    struct chain chain = {
        .plan = plan, .steps = &plan->steps[first], .dtype = computed_in(plan->steps[first].call.dtype)};
    struct chain best = chain;
    while (first + chain.link_count < plan->step_count && chain.link_count < CHAIN_MOST_LINKS && extend(&chain)) {
        int results = choose_results(&chain);
        if (results > 0 && results + chain.operand_count <= CHAIN_MOST_ARRAYS)
            best = chain;
    }
    return best;
}

/* ---- The step that runs a chain ---- */

static bool describe_chain(struct step *step, struct plan *plan, const struct op_entry *entry,
                           const struct chain *chain) {
    tn_array arrays[CHAIN_MOST_ARRAYS];
    struct use uses[CHAIN_MOST_ARRAYS];
    int results = 0, count = 0;
    for (int i = 0; i < chain->link_count + chain->operand_count; i++) {
        bool is_link = i < chain->link_count;
        if (is_link && chain->links[i].result == CHAIN_NOT_STORED)
            continue;
        struct term term = is_link ? result_of(chain, i) : chain->operands[i - chain->link_count];
        arrays[count] = *term.array;
        uses[count++] = *term.use;
        results += is_link;
    }
    int64_t table_shape[] = {chain->link_count, CHAIN_LINK_WORDS}, strides[] = {CHAIN_LINK_WORDS, 1};
    int64_t number_count = chain->number_count;
    tn_array links = {plan_keep(plan, chain->links, (size_t)chain->link_count * sizeof(chain_link)),
                      table_shape,
                      strides,
                      table_shape[0] * table_shape[1],
                      2,
                      TN_INT32,
                      tn_cpu()};
    tn_array numbers = {plan_keep(plan, chain->numbers, (size_t)number_count * sizeof(double)),
                        &number_count,
                        &strides[1],
                        number_count,
                        1,
                        TN_FLOAT64,
                        tn_cpu()};
    tn_kernel_arg args[CHAIN_ARGS] = {[CHAIN_RESULTS].list = &(tn_array_list){results, arrays},
                                      [CHAIN_OPERANDS].list = &(tn_array_list){count - results, arrays + results},
                                      [CHAIN_LINKS].array = &links,
                                      [CHAIN_NUMBERS].array = &numbers,
                                      [CHAIN_DTYPE].integer = chain->dtype,
                                      [CHAIN_PREPARE].integer = true};
    struct device *device = chain->steps->device;
    tn_kernel_call call = {
        .op = entry->schema.label, .args = args, .arg_count = CHAIN_ARGS, .device = device->id, .dtype = chain->dtype};
    if (pending_error() || !step_init(step, plan, entry, device, &call))
        return false;
    memcpy(step->uses, uses, (size_t)count * sizeof *uses);
    step->varies = step->is_chain = true;
    step->may_overwrite = results == 1 && chain->links[chain->link_count - 1].result == 0;
    return true;
}

/* Gives false, with no error, if the device cannot run the chain in one pass. */
static bool make_step(struct step *step, struct plan *plan, const struct op_entry *entry, const struct chain *chain) {
    if (!describe_chain(step, plan, entry, chain) || step_try(plan, step, context_get()) != TN_KERNEL_DONE)
        return false;
    ((tn_kernel_arg *)step->call.args)[CHAIN_PREPARE].integer = false;
    return true;
}

bool plan_join_chains(struct plan *plan) {
    const struct op_entry *entry = op_entry_get(&pointwise_chain_op, "runner");
    plan_find_lifetimes(plan);
    int64_t count = 0;
    for (int64_t i = 0; i < plan->step_count;) {
        struct step step = plan->steps[i], joined;
        int length = 1;
        if (entry && !pending_error() && formula_of(&step) >= 0) {
            struct chain chain = longest_chain(plan, i);
            step.may_overwrite = true;
            if (chain.link_count > 1 && make_step(&joined, plan, entry, &chain)) {
                step = joined;
                length = chain.link_count;
            }
        }
        plan->steps[count++] = step;
        i += length;
    }
    plan->step_count = count;
    return !pending_error();
}
