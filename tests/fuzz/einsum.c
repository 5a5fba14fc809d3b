/* Einsum's equations. An input is an equation, and after a zero any bytes that vary the operands' shapes. Otherwise
   the operands are made to fit. Each result is compared with a plain sum over every label. */
#include "fuzz/fuzz.h"

#include <ctype.h>

/* A letter is its own label. The dimensions that an ellipsis stands for are 0, 1 and so on, from the last. */
enum { LABELS = 128, MOST_OPERANDS = 8, MOST_TERMS_OF_SUM = 512, ELLIPSIS_DIMS = 3 };

struct problem {
    const char *variations, *variations_end;
    int64_t sizes[LABELS]; /* 0 until it is chosen */
    int64_t uses[LABELS];
    int64_t product; /* of the sizes */
    int widest;      /* of the ellipses */
    int count;
    tn_dims labels[MOST_OPERANDS];
    tn_list *operands;
};

static int next_variation(struct problem *problem) {
    return problem->variations < problem->variations_end ? (uint8_t)*problem->variations++ : 0;
}

/* It passes over what it does not know, which the library is to refuse. */
static tn_dims labels_of(const char *term, size_t length, int hidden) {
    tn_dims labels = TN_NO_DIMS;
    for (size_t i = 0; i < length; i++) {
        if (isalpha((unsigned char)term[i]) && labels.count < TN_MAX_DIMS)
            labels.at[labels.count++] = (unsigned char)term[i];
        while (term[i] == '.' && hidden > 0 && labels.count < TN_MAX_DIMS)
            labels.at[labels.count++] = --hidden;
    }
    return labels;
}

static int64_t size_of(struct problem *problem, int64_t label) {
    if (problem->sizes[label] == 0) {
        int64_t wanted = 2 + label % 2;
        problem->sizes[label] = problem->product * wanted <= MOST_TERMS_OF_SUM ? wanted : 1;
        problem->product *= problem->sizes[label];
    }
    int variation = next_variation(problem) % 16;
    return variation == 1 ? 1 : variation == 2 ? 0 : problem->sizes[label] - (variation == 3);
}

static void add_operand(struct problem *problem, const char *term, size_t length) {
    int variation = next_variation(problem), hidden = (variation + 2) % (ELLIPSIS_DIMS + 1);
    int room = TN_MAX_DIMS - (int)labels_of(term, length, 0).count;
    tn_dims labels = labels_of(term, length, hidden < room ? hidden : room), shape = labels;
    for (int d = 0; d < labels.count; d++) {
        shape.at[d] = size_of(problem, labels.at[d]);
        problem->uses[labels.at[d]]++;
        problem->widest += labels.at[d] < ELLIPSIS_DIMS && problem->uses[labels.at[d]] == 1;
    }
    shape.count -= variation == UINT8_MAX && shape.count > 0;
    /* Repeated labels can make it large. Its elements are small integers, so that every sum is exact. */
    tn_tensor *operand = tn_round(test_uniform(TN_FLOAT64, is_small(shape) ? shape : TN_NO_DIMS, -3, 3));
    problem->labels[problem->count++] = labels;
    tn_list_append(problem->operands, test_leaf(operand));
}

/* ---- The plain sum, for an equation that the library took ---- */

static tn_dims output_labels(const struct problem *problem, const char *equation) {
    const char *arrow = strstr(equation, "->"), *term = arrow ? arrow : "...";
    tn_dims labels = labels_of(term, strlen(term), problem->widest);
    for (int label = 'A'; !arrow && label < LABELS; label++) {
        if (problem->uses[label] == 1) {
            EXPECT(labels.count < TN_MAX_DIMS);
            labels.at[labels.count++] = label;
        }
    }
    return labels;
}

/* A size of 1 broadcasts. */
static void find_sizes(struct problem *problem, tn_dims *shapes) {
    for (int label = 0; label < LABELS; label++)
        problem->sizes[label] = 1;
    for (int i = 0; i < problem->count; i++) {
        shapes[i] = tn_shape(tn_list_get(problem->operands, i));
        EXPECT(shapes[i].count <= problem->labels[i].count);
        for (int d = 0; d < shapes[i].count; d++) {
            int64_t *size = &problem->sizes[problem->labels[i].at[d]];
            EXPECT(*size == 1 || shapes[i].at[d] == 1 || shapes[i].at[d] == *size);
            *size = shapes[i].at[d] == 1 ? *size : shapes[i].at[d];
        }
    }
}

static int64_t offset_at(const tn_dims *shape, const tn_dims *labels, const int64_t *indices) {
    int64_t offset = 0;
    for (int d = 0; d < shape->count; d++)
        offset = offset * shape->at[d] + (shape->at[d] == 1 ? 0 : indices[labels->at[d]]);
    return offset;
}

static tn_tensor *plain_sum(struct problem *problem, const char *equation) {
    tn_dims shapes[MOST_OPERANDS], labels = output_labels(problem, equation), shape = labels;
    const double *elements[MOST_OPERANDS];
    find_sizes(problem, shapes);
    for (int i = 0; i < problem->count; i++)
        elements[i] = tn_data_ptr(tn_list_get(problem->operands, i));
    for (int d = 0; d < labels.count; d++)
        shape.at[d] = problem->sizes[labels.at[d]];
    tn_tensor *result = tn_zeros(shape, TN_FLOAT64, tn_cpu());
    double *sums = tn_data_ptr(result);
    int64_t terms = 1, indices[LABELS] = {0};
    for (int label = 0; label < LABELS; label++)
        terms *= problem->sizes[label];
    for (; terms > 0; terms--) {
        double product = 1;
        for (int i = 0; i < problem->count; i++)
            product *= elements[i][offset_at(&shapes[i], &problem->labels[i], indices)];
        sums[offset_at(&shape, &labels, indices)] += product;
        for (int label = 0; label < LABELS && ++indices[label] == problem->sizes[label]; label++)
            indices[label] = 0;
    }
    return result;
}

/* An operand that lost dimensions may still fit its ellipsis, but no longer its labels here. */
static bool operands_fit_labels(const struct problem *problem) {
    for (int i = 0; i < problem->count; i++)
        if (tn_dim(tn_list_get(problem->operands, i)) != problem->labels[i].count)
            return false;
    return true;
}

void try_input(const char *input, size_t size) {
    char *equation = strndup(input, size);
    size_t length = strlen(equation);
    struct problem problem = {.variations = input + length + (length < size),
                              .variations_end = input + size,
                              .product = 1,
                              .operands = tn_list_new()};
    for (const char *term = equation; term && problem.count < MOST_OPERANDS;) {
        size_t term_length = strcspn(term, ",-");
        add_operand(&problem, term, term_length);
        term = term[term_length] == ',' ? term + term_length + 1 : NULL;
    }
    EXPECT_NO_PROBLEM(tn_error());
    tn_tensor *result = tn_einsum(equation, problem.operands);
    if (expect_outcome(result != NULL, "einsum: ") == TN_OK && operands_fit_labels(&problem)) {
        EXPECT_EQUAL(result, plain_sum(&problem, equation));
        EXPECT_OK(tn_backward(tn_sum(result)));
    }
    free(equation);
}

void make_seeds(void) {
    ADD_SEED("ij,jk->ik");
    ADD_SEED("ii");
    ADD_SEED("b i j, b j k, kl -> lb");
    ADD_SEED("...ij->...ji");
    ADD_SEED("a...,...a,A");
    ADD_SEED("iij,,j->i\0\0\0\0\1");
    ADD_SEED("abcdefgh,ijklmnop");
}
