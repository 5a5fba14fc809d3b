/* Dtypes, devices and settings. */
#include "support/test.h"

#include <string.h>

TEST(dtypes_have_names_sizes_and_kinds) {
    static const char *const names[] = {"bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
                                        "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
    static const size_t sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++) {
        ck_assert_str_eq(tn_dtype_name(dtype), names[dtype - 1]);
        EXPECT(tn_dtype_size(dtype) == sizes[dtype - 1]);
        EXPECT(tn_dtype_is_floating_point(dtype) == (strstr(names[dtype - 1], "float") != NULL));
        EXPECT(tn_dtype_is_complex(dtype) == (strstr(names[dtype - 1], "complex") != NULL));
    }
    EXPECT(tn_dtype_size((tn_dtype)99) == 0 && strcmp(tn_dtype_name((tn_dtype)-1), "invalid") == 0);
}

TEST(promotion_follows_pytorchs_table) {
    /* One letter for each dtype, in the order of the enum. */
    static const char *const table[] = {"?BbhilegfdFD", "BBhhilegfdFD", "bhbhilegfdFD", "hhhhilegfdFD",
                                        "iiiiilegfdFD", "llllllegfdFD", "eeeeeeeffdFD", "ggggggfgfdFD",
                                        "fffffffffdFD", "ddddddddddDD", "FFFFFFFFFDFD", "DDDDDDDDDDDD"};
    for (tn_dtype a = TN_BOOL; a <= TN_COMPLEX128; a++)
        for (tn_dtype b = TN_BOOL; b <= TN_COMPLEX128; b++)
            EXPECT(table[0][tn_promote_types(a, b) - 1] == table[a - 1][b - 1]);
}

static void expect_nearest_even(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity) {
    for (uint16_t bits = 0; bits < infinity; bits++) {
        float value = widen(bits);
        EXPECT(narrow(value) == bits && narrow(-value) == (bits | 0x8000));
        float gap = bits + 1 < infinity ? widen(bits + 1) - value : value - widen(bits - 1), middle = value + gap / 2;
        EXPECT(gap > 0 && narrow(middle) == bits + bits % 2);
        EXPECT(narrow(nextafterf(middle, 0)) == bits && narrow(nextafterf(middle, INFINITY)) == bits + 1);
    }
    EXPECT(widen(infinity) == INFINITY && narrow(INFINITY) == infinity && isnan(widen(narrow(NAN))));
}

TEST(every_16_bit_value_rounds_to_nearest_even) {
    EXPECT(tn_float16_to_float(0x3c00) == 1 && tn_float16_to_float(1) == 0x1p-24f && tn_bfloat16_to_float(0x3f80) == 1);
    expect_nearest_even(tn_float16_to_float, tn_float16_from_float, 0x7c00);
    expect_nearest_even(tn_bfloat16_to_float, tn_bfloat16_from_float, 0x7f80);
}

TEST(devices_are_parsed_and_named) {
    EXPECT(tn_device_equal(tn_device_parse("cpu"), tn_cpu()) && tn_device_equal(tn_device_parse("meta"), tn_meta()));
    EXPECT(!tn_device_equal(tn_cuda(0), tn_cuda(1)) && tn_device_count(TN_DEVICE_CPU) == 1);
    EXPECT(strcmp(tn_device_text(tn_cuda(3)).text, "cuda:3") == 0 && *tn_device_name(tn_cpu()));
    static const char *const wrong[] = {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        EXPECT_ERROR(tn_device_parse(wrong[i]), TN_ERROR_DEVICE, "expected cpu, meta, cuda or cuda:N");
    EXPECT_ERROR(tn_zeros(TN_DIMS(1), TN_FLOAT32, tn_cuda(99)), TN_ERROR_DEVICE, "cannot use cuda:99");
}

TEST(meta_tensors_have_shapes_and_no_data) {
    tn_tensor *x = tn_ones(TN_DIMS(1 << 20, 1 << 20), TN_FLOAT32, tn_meta()), *y = tn_matmul(x, tn_mul(x, tn_int(2)));
    EXPECT_DIMS(tn_shape(y), TN_DIMS(1 << 20, 1 << 20));
    EXPECT(!tn_data_ptr(y));
    EXPECT_ERROR(tn_item(tn_sum(y)), TN_ERROR_DEVICE, "meta");
    EXPECT_ERROR(tn_to_device(tn_sum(y), tn_cpu()), TN_ERROR_DEVICE, "meta");
    EXPECT_ERROR(tn_add(y, VECTOR(1)), TN_ERROR_DEVICE, "expected tensors on one device, but got meta and cpu");
}

TEST(settings_refuse_values_out_of_range) {
    EXPECT(tn_set_setting(TN_SETTING_DETERMINISTIC, 1) == TN_OK);
    EXPECT_ERROR(tn_set_setting(TN_SETTING_DETERMINISTIC, 2), TN_ERROR_ARGUMENT, "takes 0 to 1, not 2");
    EXPECT(tn_get_setting(TN_SETTING_DETERMINISTIC) == 1);
    EXPECT_FAILURE(tn_get_setting((tn_setting)99), -1, TN_ERROR_ARGUMENT, "no setting 99");
    EXPECT_ERROR(tn_set_num_threads(0), TN_ERROR_ARGUMENT, "0");
    EXPECT(tn_set_num_threads(3) == TN_OK && tn_get_num_threads() == 3);
}
