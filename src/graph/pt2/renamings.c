/* The calls of an exported graph that are ops of ours under another name: Python's arithmetic on sizes, and the forms
   that ATen uses inside. */
#include "graph/pt2/pt2.h"

/* A device's own form of attention has more results, and arguments about them, for its backward op. */
#define ATTENTION                                                                                                      \
    { .op = "scaled_dot_product_attention", .ignored = " compute_log_sumexp return_debug_mask ", .results = "1" }
#define PAD(mode)                                                                                                      \
    {                                                                                                                  \
        .op = "pad", .fallback = { 2, {TN_VALUE_STRING, {.string = (mode)}} }                                          \
    }

static const struct {
    const char *name;
    struct rendering rendering;
} renamings[] = {
    {"python::_operator.add", {.op = "add.Tensor"}},
    {"python::_operator.sub", {.op = "sub.Tensor"}},
    {"python::_operator.mul", {.op = "mul.Tensor"}},
    {"python::_operator.truediv", {.op = "div.Tensor"}},
    {"python::_operator.floordiv", {.op = "floor_divide"}},
    {"python::_operator.mod", {.op = "remainder.Tensor"}},
    {"python::_operator.pow", {.op = "pow.Tensor_Tensor"}},
    {"python::_operator.neg", {.op = "neg"}},
    {"python::_operator.eq", {.op = "eq.Tensor"}},
    {"python::_operator.ne", {.op = "ne.Tensor"}},
    {"python::_operator.lt", {.op = "lt.Tensor"}},
    {"python::_operator.le", {.op = "le.Tensor"}},
    {"python::_operator.gt", {.op = "gt.Tensor"}},
    {"python::_operator.ge", {.op = "ge.Tensor"}},
    {"python::_operator.and_", {.op = "bitwise_and.Tensor"}},
    {"python::_operator.or_", {.op = "bitwise_or.Tensor"}},
    {"python::_operator.lshift", {.op = "bitwise_left_shift.Tensor"}},
    {"python::_operator.rshift", {.op = "bitwise_right_shift.Tensor"}},
    {"python::math.trunc", {.op = "sym_int"}},
    {"python::math.floor", {.op = "floor", .then = "sym_int"}},
    {"python::math.ceil", {.op = "ceil", .then = "sym_int"}},
    {"python::torch.sym_int", {.op = "sym_int"}},
    {"python::torch.sym_float", {.op = "mul.Tensor", .fallback = {1, {TN_VALUE_FLOAT, {.real = 1}}}}},
    {"python::torch.sym_max", {.op = "maximum"}},
    {"python::torch.sym_min", {.op = "minimum"}},
    {"python::torch.sym_not", {.op = "logical_not"}},
    {"python::torch._sym_sqrt", {.op = "sqrt"}},
    {"python::torch.sym_sqrt", {.op = "sqrt"}},
    {"transformers::grouped_mm_fallback", {.op = "_grouped_mm"}},
    {"_assert_scalar", {.op = "_assert_async.msg"}},
    {"_convolution", {.op = "convolution", .ignored = " benchmark deterministic cudnn_enabled allow_tf32 "}},
    {"_reshape_alias", {.op = "reshape", .ignored = " stride "}},
    {"_is_all_true", {.op = "all"}},
    {"_is_any_true", {.op = "any"}},
    {"_fused_rms_norm", {.op = "rms_norm", .results = "1"}},
    {"_weight_norm_interface", {.op = "_weight_norm", .results = "1"}},
    {"fake_quantize_per_tensor_affine_cachemask", {.op = "fake_quantize_per_tensor_affine", .results = "1"}},
    {"fake_quantize_per_channel_affine_cachemask", {.op = "fake_quantize_per_channel_affine", .results = "1"}},
    {"_linalg_check_errors",
     {.op = "_linalg_check_info",
      .ignored = " is_matrix ",
      .fallback = {2, {TN_VALUE_STRING, {.string = "failed with the code"}}}}},
    {"_linalg_det", {.op = "linalg_det", .results = "1"}},
    {"_linalg_slogdet", {.op = "linalg_slogdet", .results = "11"}},
    {"_linalg_solve_ex", {.op = "linalg_solve_ex", .results = "1001"}},
    {"_linalg_eigh", {.op = "linalg_eigh", .ignored = " compute_v "}},
    {"_linalg_svd", {.op = "linalg_svd", .ignored = " compute_uv ", .fallback = {1, {TN_VALUE_BOOL, {0}}}}},
    {"view_copy", {.op = "reshape", .then = "clone"}},
    {"lift_fresh_copy", {.op = "clone"}},
    {"detach_", {.op = "detach"}},
    {"transpose_", {.op = "transpose.int"}},
    {"unsafe_chunk", {.op = "chunk"}},
    {"unsafe_split.Tensor", {.op = "split.Tensor"}},
    {"_scaled_dot_product_flash_attention_for_cpu", ATTENTION},
    {"_scaled_dot_product_flash_attention", ATTENTION},
    {"_scaled_dot_product_efficient_attention", ATTENTION},
    {"_scaled_dot_product_cudnn_attention", ATTENTION},
    {"_pad_circular", PAD("circular")},
    {"reflection_pad1d", PAD("reflect")},
    {"reflection_pad2d", PAD("reflect")},
    {"reflection_pad3d", PAD("reflect")},
    {"replication_pad1d", PAD("replicate")},
    {"replication_pad2d", PAD("replicate")},
    {"replication_pad3d", PAD("replicate")},
};

const struct rendering *find_renaming(const char *name) {
    for (size_t i = 0; i < sizeof renamings / sizeof *renamings; i++)
        if (same_text(name, renamings[i].name))
            return &renamings[i].rendering;
    return NULL;
}
