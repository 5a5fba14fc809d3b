/* Collects the rows, and takes each through its samples, dtypes and layouts. */
#include "ops/table/trial.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 4096 };

static const struct row *rows[MAX_ROWS];
static int row_count;

void row_add(const struct row *row) {
    rows[row_count] = row;
    test_add(&row->test, row->test.name, row_count, row_count + 1);
    row_count++;
}

const struct row *row_find(const char *name) {
    for (int i = 0; i < row_count; i++)
        if (strcmp(rows[i]->test.name, name) == 0)
            return rows[i];
    return NULL;
}

/* Float32 goes through every layout. The other dtypes take the plain one, and one of the rest in turn. */
static bool takes_layout(const struct trial *trial, int turn) {
    if (trial->layout == PLAIN)
        return true;
    if (trial->row->flags & CONTIGUOUS || tn_list_size(trial->sample.inputs.list) == 0 ||
        (trial->layout == EXPANDED && trial_writes(trial)))
        return false;
    return trial->sample.dtype == TN_FLOAT32 || (int)trial->layout == 1 + turn % (LAYOUTS - 1);
}

static void check_sample(struct trial *trial, int turn) {
    tn_dtype dtype = trial->sample.dtype;
    if (dtype == TN_FLOAT64 || dtype == TN_COMPLEX128)
        check_derivatives(trial);
    if (dtype == trial_wide_dtype(trial) || (dtype == TN_BOOL && trial->row->dtypes == BOOL))
        check_transforms(trial);
    if (dtype == TN_FLOAT32 || (dtype == trial_wide_dtype(trial) && !dtype_in(TN_FLOAT32, trial->row->dtypes)))
        check_replay(trial);
    for (; trial->layout < LAYOUTS; trial->layout++) {
        if (!takes_layout(trial, turn))
            continue;
        tn_scope scope = tn_scope_begin();
        check_values(trial);
        check_meta(trial);
        check_outputs(trial);
        if (dtype_in(dtype, INEXACT))
            check_gradients(trial);
        tn_scope_end(scope);
    }
}

static void check_error(struct trial *trial, tn_status code, const char *message) {
    trial->stage = "error";
    tn_list *inputs = trial_inputs(trial, test_device());
    trial_expect(trial, NULL);
    trial_call(trial, inputs, trial->sample.dtype, test_device());
    tn_synchronize(test_device());
    trial_expect(trial, test_take_error(code, message));
}

/* The first sample also shows that the other dtypes are refused. */
static void run_trial(struct trial *trial, int position, int shape_set) {
    const struct sample *sample = &trial->sample;
    if (!dtype_in(sample->dtype, trial->row->dtypes)) {
        if (position == 0 && shape_set == 0)
            check_error(trial, TN_ERROR_DTYPE, tn_dtype_name(sample->dtype));
    } else if (dtype_in(sample->dtype, sample->dtypes)) {
        if (sample->error)
            check_error(trial, sample->error, sample->message);
        else
            check_sample(trial, position + shape_set + (int)sample->dtype);
    }
}

static void run_sample(struct trial *trial, int position, tn_dtype dtype) {
    bool special = dtype_in(dtype, REAL) && !(trial->row->flags & FINITE);
    for (int shape_set = 0; shape_set < (special ? SHAPE_SETS : SPECIAL_SET); shape_set++) {
        tn_scope scope = tn_scope_begin();
        srand48(position * SHAPE_SETS + shape_set);
        trial->layout = PLAIN;
        trial->stage = "reading";
        sample_read(&trial->sample, trial->text, dtype, shape_set);
        trial_expect(trial, NULL);
        run_trial(trial, position, shape_set);
        tn_scope_end(scope);
        if (trial->sample.placeholders == 0)
            break;
    }
}

void row_run(int index) {
    const struct row *row = rows[index];
    struct trial trial = {.row = row, .op = tn_op_find(row->test.name)};
    EXPECT(trial.op);
    /* Programs rely on this, to tell what a write may reach. */
    EXPECT(!(row->flags & (VIEW | MAY_ALIAS)) || trial.op->tags & (TN_OP_VIEW | TN_OP_MAY_ALIAS) ||
           strstr(trial.op->schema, "-> Tensor(a)"));
    for (int position = 0; position < MAX_SAMPLES && row->samples[position]; position++) {
        trial.text = row->samples[position];
        for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++)
            run_sample(&trial, position, dtype);
    }
    bool has_gradient = row->dtypes & INEXACT && strstr(trial.op->schema, "(Tensor");
    EXPECT(trial.value_checks > 0 || row->flags & (RANDOM | UNINITIALISED));
    EXPECT(trial.derivative_checks > 0 || !has_gradient ||
           row->flags & (NO_DERIVATIVE | CUTS_GRADIENT | UNINITIALISED));
}

TEST(every_op_has_one_row) {
    char missing[2000] = "";
    for (int64_t i = 0; i < tn_op_count(); i++) {
        const char *name = tn_op_name(tn_op_at(i));
        int found = 0;
        for (int row = 0; row < row_count; row++)
            found += strcmp(rows[row]->test.name, name) == 0;
        if (found != 1)
            snprintf(missing + strlen(missing), sizeof missing - strlen(missing), " %s", name);
    }
    if (*missing)
        ck_abort_msg("these ops have no row, or several:%s", missing);
}
