/* Bijectors, against the Jacobians that autograd finds; and a user's own. */
#include "distributions/fit.h"

/* ---- A coupling layer: (u, v) goes to (u, v exp(w u)) ---- */

struct coupling {
    tn_tensor *weight;
    int destroyed;
};

static tn_tensor *couple(tn_tensor *x, tn_tensor *weight) {
    tn_tensor *u = tn_select(x, -1, 0);
    return tn_stack(TN_LIST(u, tn_mul(tn_select(x, -1, 1), tn_exp(tn_mul(weight, u)))), -1);
}

static tn_tensor *coupling_forward(tn_tensor *x, void *data) {
    return couple(x, ((struct coupling *)data)->weight);
}

static tn_tensor *coupling_inverse(tn_tensor *y, void *data) {
    return couple(y, tn_neg(((struct coupling *)data)->weight));
}

static tn_tensor *coupling_log_det(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y;
    return tn_mul(((struct coupling *)data)->weight, tn_select(x, -1, 0));
}

static void coupling_destroy(void *data) {
    ((struct coupling *)data)->destroyed++;
}

static const tn_bijector_type coupling_type = {.size = sizeof coupling_type,
                                               .name = "coupling",
                                               .event_dim = 1,
                                               .forward = coupling_forward,
                                               .inverse = coupling_inverse,
                                               .log_abs_det_jacobian = coupling_log_det};

TEST_LOOP(inverses_and_jacobians_are_right, 11) {
    struct coupling coupling = {DOUBLE(0.7), 0};
    tn_bijector *affine = tn_affine_bijector(DOUBLES(1, -1), DOUBLES(-2, 0.3)), *stick = tn_stick_breaking_bijector();
    tn_bijector *own = tn_bijector_new(&coupling_type, &coupling, NULL), *tanh = tn_tanh_bijector();
    tn_bijector *all[] = {tn_exp_bijector(),
                          tn_softplus_bijector(),
                          tn_sigmoid_bijector(),
                          tanh,
                          affine,
                          tn_power_bijector(tn_float(-1.5)),
                          stick,
                          own,
                          tn_inverse_bijector(tn_softplus_bijector()),
                          tn_compose_bijectors(NULL, 0),
                          tn_compose_bijectors((tn_bijector *[]){affine, tn_inverse_bijector(own), tanh, stick}, 4)};
    tn_bijector *bijector = all[_i];
    tn_tensor *x = test_leaf(DOUBLES(0.4, 1.3)), *y = tn_bijector_forward(bijector, x);
    EXPECT_WITHIN(tn_bijector_inverse(bijector, y), x, 1e-13);

    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    const double *rows[2];
    for (int i = 0; i < 2; i++)
        rows[i] =
            elements_of(tn_list_get(tn_autograd_grad(TN_LIST(tn_select(y, 0, i)), TN_LIST(x), NULL, &options), 0));
    tn_tensor *expected = DOUBLE(log(fabs(rows[0][0] * rows[1][1] - rows[0][1] * rows[1][0])));
    tn_tensor *log_det = tn_bijector_log_abs_det_jacobian(bijector, x);
    EXPECT(tn_dim(log_det) == 1 - tn_bijector_event_dim(bijector));
    EXPECT_WITHIN(tn_sum(log_det), expected, 1e-13);
    EXPECT_WITHIN(tn_sum(tn_bijector_log_abs_det_jacobian(tn_inverse_bijector(bijector), y)), tn_neg(expected), 1e-13);
}

TEST(a_scalar_that_is_spread_counts_for_each_copy) {
    tn_bijector *steps[] = {tn_exp_bijector(), tn_affine_bijector(DOUBLES(0, 1), tn_int(1)),
                            tn_stick_breaking_bijector()};
    tn_bijector *chain = tn_compose_bijectors(steps, 3);
    EXPECT_EQUAL(tn_bijector_log_abs_det_jacobian(chain, DOUBLE(0.5)),
                 tn_bijector_log_abs_det_jacobian(chain, DOUBLES(0.5, 0.5)));
}

TEST(saturation_leaves_results_finite) {
    EXPECT_CLOSE(tn_bijector_log_abs_det_jacobian(tn_tanh_bijector(), VECTOR(-100, 100)),
                 VECTOR(2 * M_LN2 - 200, 2 * M_LN2 - 200));
    EXPECT_CLOSE(tn_bijector_inverse(tn_tanh_bijector(), VECTOR(-1, 1, 1.5)), VECTOR(-12.5 * M_LN2, 12.5 * M_LN2, NAN));
    EXPECT_CLOSE(tn_bijector_inverse(tn_sigmoid_bijector(), VECTOR(0, 1, -1)), VECTOR(-126 * M_LN2, 24 * M_LN2, NAN));
    EXPECT_CLOSE(tn_bijector_inverse(tn_softplus_bijector(), VECTOR(1e-30, 200)), VECTOR(log(1e-30), 200));
    tn_bijector *stick = tn_stick_breaking_bijector();
    EXPECT_CLOSE(tn_bijector_inverse(stick, tn_bijector_forward(stick, VECTOR(30, -30, 0))), VECTOR(30, -30, 0));
    EXPECT_CLOSE(tn_bijector_forward(stick, VECTOR(0, 0, 0)), VECTOR(0.25, 0.25, 0.25, 0.25));
    EXPECT_EQUAL(tn_bijector_inverse(stick, VECTOR(0.5, 0.7)), VECTOR(NAN));
    EXPECT_EQUAL(tn_bijector_inverse(tn_power_bijector(tn_float(0.5)), VECTOR(-2, 2)), VECTOR(NAN, 4));
}

TEST(a_flow_learns_its_weight) {
    struct coupling truth = {SCALAR(0.6), 0}, model = {test_leaf(SCALAR(0)), 0};
    tn_distribution *base = tn_normal_distribution(VECTOR(0, 0), tn_int(1));
    tn_tensor *data = tn_distribution_sample(
        tn_transformed_distribution(base, tn_bijector_new(&coupling_type, &truth, NULL)), TN_DIMS(2000), NULL);
    tn_scope lifetime = tn_scope_begin();
    tn_bijector *bijector = tn_bijector_new(&coupling_type, &model, coupling_destroy);
    tn_distribution *flow = tn_transformed_distribution(base, tn_inverse_bijector(tn_inverse_bijector(bijector)));
    tn_free(bijector);
    EXPECT_DIMS(tn_distribution_event_shape(flow), TN_DIMS(2));
    for (int step = 0; step < 25; step++) {
        tn_scope scope = tn_scope_begin();
        tn_backward(tn_mean(tn_distribution_log_prob(flow, data)));
        tn_no_grad();
        tn_add_with_(model.weight, tn_grad(model.weight), tn_float(0.1));
        tn_set_grad(model.weight, NULL);
        tn_scope_end(scope);
    }
    EXPECT_WITHIN(model.weight, truth.weight, 0.04);
    EXPECT(model.destroyed == 0);
    tn_scope_end(lifetime);
    EXPECT(model.destroyed == 1);
}

static tn_tensor *give_nothing(tn_tensor *x, void *data) {
    (void)x, (void)data;
    return NULL;
}

static tn_tensor *give_first(tn_tensor *x, void *data) {
    (void)data;
    return tn_narrow(x, -1, 0, 1);
}

static tn_tensor *give_input(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y, (void)data;
    return x;
}

TEST(a_faulty_type_is_reported_by_name) {
    struct coupling coupling = {SCALAR(1), 0};
    tn_tensor *x = VECTOR(1, 2);
    tn_bijector_type type = coupling_type;
    type.forward = NULL;
    EXPECT_ERROR(tn_bijector_new(&type, &coupling, coupling_destroy), TN_ERROR_ARGUMENT, "the type needs");
    EXPECT_ERROR(tn_bijector_new(NULL, &coupling, coupling_destroy), TN_ERROR_ARGUMENT, "the type needs");
    EXPECT(coupling.destroyed == 2);
    type.forward = give_nothing;
    EXPECT_ERROR(tn_bijector_forward(tn_bijector_new(&type, &coupling, NULL), x), TN_ERROR_ARGUMENT,
                 "coupling: `forward` gave NULL");
    type.forward = give_first;
    EXPECT_FAILURE(tn_bijector_forward(tn_bijector_new(&type, &coupling, NULL), x), NULL, TN_ERROR_SHAPE,
                   "coupling: `forward` gave shape [1], where `forward_shape` says [2]");
    type = coupling_type;
    type.log_abs_det_jacobian = give_input;
    EXPECT_ERROR(tn_bijector_log_abs_det_jacobian(tn_bijector_new(&type, &coupling, NULL), x), TN_ERROR_SHAPE,
                 "gave shape [2], which does not broadcast to []");
    EXPECT_ERROR(tn_bijector_forward(tn_bijector_new(&type, &coupling, NULL), SCALAR(1)), TN_ERROR_SHAPE,
                 "events of 1 dimensions");
}

TEST(without_an_inverse_only_its_own_samples_have_a_score) {
    struct coupling coupling = {SCALAR(1), 0};
    tn_bijector_type type = coupling_type;
    type.inverse = NULL;
    tn_distribution *base = tn_normal_distribution(VECTOR(0, 0), tn_int(1));
    tn_distribution *one_way = tn_transformed_distribution(base, tn_bijector_new(&type, &coupling, NULL));
    tn_distribution *two_way = tn_transformed_distribution(base, tn_bijector_new(&coupling_type, &coupling, NULL));
    tn_tensor *draws, *logs;
    tn_distribution_rsample_and_log_prob(one_way, TN_DIMS(5), NULL, &draws, &logs);
    EXPECT_CLOSE(logs, tn_distribution_log_prob(two_way, draws));
    EXPECT_ERROR(tn_distribution_log_prob(one_way, draws), TN_ERROR_UNSUPPORTED, "coupling: it has no `inverse`");
}
