/* Orthogonal and unitary weights. */
#include "support/names.h"

static const tn_dims shapes[] = {{2, {4, 4}}, {2, {5, 2}}, {2, {2, 5}}, {3, {2, 4, 3}}};
enum { MAPS = 3, SHAPES = COUNT_OF(shapes) };

static tn_module *orthogonal(tn_tensor *weight, int map, bool use_trivialization) {
    tn_module *module = tn_nn_identity();
    tn_module_register_parameter(module, "weight", tn_clone(weight));
    tn_orthogonal_options options = tn_orthogonal_defaults();
    options.orthogonal_map = (tn_orthogonal_map)map;
    options.use_trivialization = use_trivialization;
    tn_parametrize_orthogonal(module, "weight", &options);
    return module;
}

static tn_tensor *weight_of(tn_module *module) {
    return tn_module_get_parameter(module, "weight");
}

static tn_tensor *original_of(tn_module *module) {
    return tn_module_get_parameter(module, "parametrizations.weight.original");
}

static tn_tensor *tall(tn_tensor *matrix) {
    return tn_size(matrix, -2) < tn_size(matrix, -1) ? tn_mt(matrix) : matrix;
}

/* The largest element of |Q^H Q - I|. */
static double departure(tn_tensor *q) {
    tn_tensor *gram = tn_matmul(tn_adjoint(tall(q)), tall(q));
    int64_t k = tn_size(gram, -1);
    return tn_item(tn_max(tn_abs(tn_sub(gram, tn_eye(k, k, tn_tensor_dtype(q), test_device())))));
}

TEST_LOOP(every_original_gives_an_orthogonal_weight, MAPS *SHAPES * 4) {
    int map = 1 + _i % MAPS, variant = _i / (MAPS * SHAPES);
    tn_dims shape = shapes[_i / MAPS % SHAPES];
    tn_dtype dtype = variant & 1 ? TN_COMPLEX128 : TN_FLOAT64;
    tn_module *module = orthogonal(test_uniform(dtype, shape, -1, 1), map, variant & 2);
    tn_tensor *first = weight_of(module);
    EXPECT(departure(first) < 1e-12);
    tn_copy_(tn_detach(original_of(module)), test_uniform(dtype, shape, -2, 2));
    EXPECT_DIMS(tn_shape(weight_of(module)), shape);
    EXPECT(departure(weight_of(module)) < 1e-12 && tn_item(tn_dist(weight_of(module), first, 2)) > 0.1);
}

TEST_LOOP(an_orthogonal_value_is_kept, (MAPS + 1) * SHAPES) {
    int map = _i % (MAPS + 1);
    tn_dims shape = shapes[_i / (MAPS + 1)];
    tn_dtype dtype = map == TN_ORTHOGONAL_CAYLEY ? TN_COMPLEX128 : TN_FLOAT64;
    tn_tensor *value = tn_detach(weight_of(orthogonal(test_uniform(dtype, shape, -1, 1), TN_ORTHOGONAL_CAYLEY, false)));
    /* Case 0 is the one map that can be inverted without a base. */
    tn_module *module = orthogonal(tn_zeros_like(value), map ? map : TN_ORTHOGONAL_HOUSEHOLDER, map != 0);
    EXPECT(departure(weight_of(module)) < 1e-12);
    tn_module_set_parametrized(module, "weight", value);
    EXPECT_WITHIN(weight_of(module), value, 1e-12);
}

TEST(the_maps_give_known_rotations) {
    const double angle = 0.5, cayley = 2 * atan(angle / 2);
    tn_tensor *original = MATRIX(2, 2, 0, 9, angle, 0);
    EXPECT_CLOSE(weight_of(orthogonal(original, TN_ORTHOGONAL_AUTO, false)),
                 MATRIX(2, 2, cos(angle), -sin(angle), sin(angle), cos(angle)));
    EXPECT_CLOSE(weight_of(orthogonal(original, TN_ORTHOGONAL_CAYLEY, false)),
                 MATRIX(2, 2, cos(cayley), -sin(cayley), sin(cayley), cos(cayley)));
    EXPECT_CLOSE(weight_of(orthogonal(MATRIX(2, 1, 3, -4), TN_ORTHOGONAL_AUTO, false)), MATRIX(2, 1, 0.6, -0.8));
}

/* In float32, with weight decay, towards a noisy target. */
TEST_LOOP(a_weight_stays_orthogonal_through_training, MAPS) {
    /* A GPU's emulator takes too long over a thousand steps. */
    int steps = test_device().type == TN_DEVICE_CPU ? 1000 : 10;
    tn_dims shape = _i == 0 ? TN_DIMS(6, 6) : _i == 1 ? TN_DIMS(4, 7) : TN_DIMS(7, 4);
    tn_module *module = orthogonal(test_uniform(TN_FLOAT32, shape, -1, 1), 1 + _i, true);
    EXPECT_LIST_NAMES(tn_list_select_prefix(tn_module_state_dict(module), "parametrizations.weight."),
                      "original 0.base");
    tn_adamw_options options = tn_adamw_defaults();
    options.lr = 0.01;
    tn_optimizer *optimizer = tn_adamw(tn_module_parameters(module), &options);
    tn_tensor *target = test_uniform(TN_FLOAT32, shape, -1, 1), *start = tn_detach(weight_of(module));
    for (int step = 0; step < steps; step++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *weight = weight_of(module);
        EXPECT(departure(tn_detach(weight)) < 1e-5);
        tn_optimizer_zero_grad(optimizer);
        tn_backward(tn_dist(weight, tn_add(target, test_uniform(TN_FLOAT32, shape, -0.1, 0.1)), 2));
        tn_optimizer_step(optimizer);
        tn_scope_end(scope);
    }
    EXPECT(tn_item(tn_dist(weight_of(module), target, 2)) < tn_item(tn_dist(start, target, 2)));
}

TEST(what_cannot_be_orthogonal_is_refused) {
    EXPECT_ERROR(orthogonal(VECTOR(1, 2), TN_ORTHOGONAL_AUTO, true), TN_ERROR_SHAPE, "expected a matrix");
    EXPECT_ERROR(orthogonal(MATRIX(2, 2, 1), 4, true), TN_ERROR_ARGUMENT, "tn_orthogonal_map");
    tn_module *module = orthogonal(MATRIX(2, 2, 0, 1, 1, 0), TN_ORTHOGONAL_AUTO, true);
    EXPECT_ERROR(tn_module_set_parametrized(module, "weight", MATRIX(2, 3, 1)), TN_ERROR_SHAPE,
                 "expected shape [2, 2]");
    EXPECT_ERROR(tn_module_set_parametrized(module, "weight", TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 1)), TN_ERROR_DTYPE,
                 "expected float32");
    EXPECT_CLOSE(weight_of(module), MATRIX(2, 2, 0, 1, 1, 0));
    module = orthogonal(MATRIX(2, 2, 1), TN_ORTHOGONAL_CAYLEY, false);
    EXPECT_ERROR(tn_module_set_parametrized(module, "weight", MATRIX(2, 2, 1)), TN_ERROR_UNSUPPORTED, "right inverse");
}
