/* The typed functions of convolutions and poolings. */
#include "ops/functions/functions.h"

TEST(convolution_and_pooling_options) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(1, 4, 7, 6), -1, 1);
    tn_tensor *weight = test_uniform(TN_FLOAT32, TN_DIMS(2, 2, 2, 2), -1, 1), *bias = VECTOR(1, 2);
    tn_conv_options conv = {sizeof conv, TN_DIMS(2, 1), TN_DIMS(1, 0), TN_DIMS(1, 3), 2};
    EXPECT_EQUAL(tn_conv2d_with(x, weight, bias, &conv),
                 call("conv2d", TN_ARGS(tn_value_tensor(x), tn_value_tensor(weight), tn_value_tensor(bias),
                                        tn_value_dims(&conv.stride), tn_value_dims(&conv.padding),
                                        tn_value_dims(&conv.dilation), tn_value_int(2))));
    EXPECT_DIMS(tn_shape(tn_conv2d(tn_narrow(x, 1, 0, 2), weight, NULL, 2, 1)), TN_DIMS(1, 2, 4, 4));

    tn_max_pool_options pool = {sizeof pool, TN_DIMS(2, 3), TN_DIMS(1, 0), TN_DIMS(1, 2), true, {0}};
    EXPECT_EQUAL(
        tn_max_pool2d_with(x, TN_DIMS(3), &pool),
        call("max_pool2d", TN_ARGS(tn_value_tensor(x), tn_value_int(3), tn_value_dims(&pool.stride),
                                   tn_value_dims(&pool.padding), tn_value_dims(&pool.dilation), tn_value_bool(true))));
    EXPECT_DIMS(tn_shape(tn_max_pool2d(x, 3)), TN_DIMS(1, 4, 2, 2));
}
