/* The transforms of torch.fft, which choose dimensions, lengths and a divisor for one of the primitives. */
#include "ops/fft/fft.h"

enum { SELF, LENGTHS, DIM, NORM };

static const char *const norm_names[] = {"backward", "forward", "ortho", NULL};

/* A transform, and its ops for one, two and any number of dimensions. */
static const struct transform {
    const tn_op *ops[3];
    const tn_op *primitive;
    bool inverse;
} transforms[] = {
    {{&fft_op, &fft2_op, &fftn_op}, &fft_c2c_op, false},    {{&ifft_op, &ifft2_op, &ifftn_op}, &fft_c2c_op, true},
    {{&rfft_op, &rfft2_op, &rfftn_op}, &fft_r2c_op, false}, {{&irfft_op, &irfft2_op, &irfftn_op}, &fft_c2r_op, true},
    {{&hfft_op, &hfft2_op, &hfftn_op}, &fft_c2r_op, false}, {{&ihfft_op, &ihfft2_op, &ihfftn_op}, &fft_r2c_op, true},
};

static const struct transform *transform_of(const tn_op *op) {
    const struct transform *each = transforms;
    while (op != each->ops[0] && op != each->ops[1] && op != each->ops[2])
        each++;
    return each;
}

static enum fft_divisor divisor_of(const tn_op_call *call, bool inverse) {
    int norm = arg_is_none(call, NORM) ? TN_FFT_NORM_BACKWARD : arg_choice(call, NORM, norm_names);
    if (norm == TN_FFT_NORM_ORTHO)
        return BY_ROOT_OF_POINTS;
    return (norm == TN_FFT_NORM_BACKWARD) == inverse ? BY_POINTS : BY_NOTHING;
}

/* Replaces each length that is TN_NONE with the one that the input implies. */
static bool settle_lengths(const tn_op_call *call, const tn_op *primitive, tn_dims *dims, tn_dims *lengths) {
    const tn_array *self = tn_arg_array(call, SELF);
    if (dims->count > self->ndim || (dims->count == 0 && primitive != &fft_c2c_op))
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot transform %lld dimensions of %s", (long long)dims->count,
                     array_shape_text(self).text);
    if (tn_error() || !wrap_dims(call, dims, self->ndim))
        return false;
    for (int64_t i = 0; i < dims->count; i++) {
        int64_t size = self->shape[dims->at[i]];
        bool doubled = primitive == &fft_c2r_op && i == dims->count - 1 && size > 0 && size < INT64_MAX / 2;
        if (lengths->at[i] == TN_NONE)
            lengths->at[i] = doubled ? 2 * (size - 1) : size;
        check_fft_length(call, lengths->at[i]);
    }
    return !tn_error();
}

/* The real primitives have one direction each. The other is the same with the complex side conjugated. */
static void transform(tn_op_call *call, tn_dims dims, tn_dims lengths) {
    const struct transform *kind = transform_of(tn_call_op(call));
    bool from_real = kind->primitive == &fft_r2c_op, to_real = kind->primitive == &fft_c2r_op;
    tn_value divisor = INT(divisor_of(call, kind->inverse));
    if (!check_dtype(call, tn_arg_array(call, SELF)->dtype, from_real ? ORDERED : ANY_DTYPE) ||
        !settle_lengths(call, kind->primitive, &dims, &lengths))
        return;
    tn_tensor *input = tn_arg_tensor(call, SELF);
    for (int64_t i = 0; i < dims.count; i++)
        input = fitted_to(input, dims.at[i], to_real && i == dims.count - 1 ? lengths.at[i] / 2 + 1 : lengths.at[i]);
    input = from_real ? fft_real_input(input) : fft_complex_input(input);
    if (to_real)
        FORWARD(call, fft_c2r_op, TENSOR(kind->inverse ? input : tn_conj(input)), DIMS(&dims), divisor,
                INT(lengths.at[dims.count - 1]));
    else if (from_real && kind->inverse)
        tn_set_result(call, 0, tn_conj(CALL(fft_r2c_op, TENSOR(input), DIMS(&dims), divisor, BOOL(true))));
    else if (from_real)
        FORWARD(call, fft_r2c_op, TENSOR(input), DIMS(&dims), divisor, BOOL(true));
    else
        FORWARD(call, fft_c2c_op, TENSOR(input), DIMS(&dims), divisor, BOOL(!kind->inverse));
}

static void along_one_compose(tn_op_call *call) {
    transform(call, TN_DIMS(tn_arg_int(call, DIM)), TN_DIMS(tn_arg_int(call, LENGTHS)));
}

static void along_several_compose(tn_op_call *call) {
    tn_dims dims = tn_arg_dims(call, DIM), lengths = tn_arg_dims(call, LENGTHS);
    bool has_lengths = !arg_is_none(call, LENGTHS);
    if (arg_is_none(call, DIM)) {
        dims.count = has_lengths ? lengths.count : tn_arg_array(call, SELF)->ndim;
        for (int64_t i = 0; i < dims.count; i++)
            dims.at[i] = i - dims.count;
    } else if (has_lengths && lengths.count != dims.count) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "expected a length for each of the dimensions %s, but got %s",
                     tn_dims_text(dims).text, tn_dims_text(lengths).text);
        return;
    }
    for (int64_t i = 0; i < dims.count; i++)
        lengths.at[i] = has_lengths && lengths.at[i] != -1 ? lengths.at[i] : TN_NONE;
    transform(call, dims, lengths);
}

#define ALONG_ONE "(Tensor self, int? n=None, int dim=-1, str? norm=None) -> Tensor"
#define ALONG_TWO "(Tensor self, int[]? s=None, int[] dim=[-2,-1], str? norm=None) -> Tensor"
#define ALONG_ANY "(Tensor self, int[]? s=None, int[]? dim=None, str? norm=None) -> Tensor"

const tn_op fft_op = {SCHEMA("fft_fft" ALONG_ONE), .compose = along_one_compose};
const tn_op ifft_op = {SCHEMA("fft_ifft" ALONG_ONE), .compose = along_one_compose};
const tn_op rfft_op = {SCHEMA("fft_rfft" ALONG_ONE), .compose = along_one_compose};
const tn_op irfft_op = {SCHEMA("fft_irfft" ALONG_ONE), .compose = along_one_compose};
const tn_op hfft_op = {SCHEMA("fft_hfft" ALONG_ONE), .compose = along_one_compose};
const tn_op ihfft_op = {SCHEMA("fft_ihfft" ALONG_ONE), .compose = along_one_compose};

const tn_op fft2_op = {SCHEMA("fft_fft2" ALONG_TWO), .compose = along_several_compose};
const tn_op ifft2_op = {SCHEMA("fft_ifft2" ALONG_TWO), .compose = along_several_compose};
const tn_op rfft2_op = {SCHEMA("fft_rfft2" ALONG_TWO), .compose = along_several_compose};
const tn_op irfft2_op = {SCHEMA("fft_irfft2" ALONG_TWO), .compose = along_several_compose};
const tn_op hfft2_op = {SCHEMA("fft_hfft2" ALONG_TWO), .compose = along_several_compose};
const tn_op ihfft2_op = {SCHEMA("fft_ihfft2" ALONG_TWO), .compose = along_several_compose};

const tn_op fftn_op = {SCHEMA("fft_fftn" ALONG_ANY), .compose = along_several_compose};
const tn_op ifftn_op = {SCHEMA("fft_ifftn" ALONG_ANY), .compose = along_several_compose};
const tn_op rfftn_op = {SCHEMA("fft_rfftn" ALONG_ANY), .compose = along_several_compose};
const tn_op irfftn_op = {SCHEMA("fft_irfftn" ALONG_ANY), .compose = along_several_compose};
const tn_op hfftn_op = {SCHEMA("fft_hfftn" ALONG_ANY), .compose = along_several_compose};
const tn_op ihfftn_op = {SCHEMA("fft_ihfftn" ALONG_ANY), .compose = along_several_compose};

/* ---- The typed functions ---- */

static tn_tensor *along_one(const tn_op *op, tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return CALL(*op, TENSOR(input), INT(n), INT(dim), choice_value(op, "tn_fft_norm", (int)norm, norm_names));
}

static tn_tensor *along_several(const tn_op *op, tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return CALL(*op, TENSOR(input), s.count ? DIMS(&s) : NONE, dims.count ? DIMS(&dims) : NONE,
                choice_value(op, "tn_fft_norm", (int)norm, norm_names));
}

tn_tensor *tn_fft_fft(tn_tensor *input) {
    return CALL(fft_op, TENSOR(input));
}

tn_tensor *tn_fft_fft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return along_one(&fft_op, input, n, dim, norm);
}

tn_tensor *tn_fft_fft2(tn_tensor *input) {
    return CALL(fft2_op, TENSOR(input));
}

tn_tensor *tn_fft_fftn(tn_tensor *input) {
    return CALL(fftn_op, TENSOR(input));
}

tn_tensor *tn_fft_fftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return along_several(&fftn_op, input, s, dims, norm);
}

tn_tensor *tn_fft_ifft(tn_tensor *input) {
    return CALL(ifft_op, TENSOR(input));
}

tn_tensor *tn_fft_ifft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return along_one(&ifft_op, input, n, dim, norm);
}

tn_tensor *tn_fft_ifft2(tn_tensor *input) {
    return CALL(ifft2_op, TENSOR(input));
}

tn_tensor *tn_fft_ifftn(tn_tensor *input) {
    return CALL(ifftn_op, TENSOR(input));
}

tn_tensor *tn_fft_ifftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return along_several(&ifftn_op, input, s, dims, norm);
}

tn_tensor *tn_fft_rfft(tn_tensor *input) {
    return CALL(rfft_op, TENSOR(input));
}

tn_tensor *tn_fft_rfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return along_one(&rfft_op, input, n, dim, norm);
}

tn_tensor *tn_fft_rfft2(tn_tensor *input) {
    return CALL(rfft2_op, TENSOR(input));
}

tn_tensor *tn_fft_rfftn(tn_tensor *input) {
    return CALL(rfftn_op, TENSOR(input));
}

tn_tensor *tn_fft_rfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return along_several(&rfftn_op, input, s, dims, norm);
}

tn_tensor *tn_fft_irfft(tn_tensor *input, int64_t n) {
    return CALL(irfft_op, TENSOR(input), INT(n));
}

tn_tensor *tn_fft_irfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return along_one(&irfft_op, input, n, dim, norm);
}

tn_tensor *tn_fft_irfft2(tn_tensor *input, tn_dims s) {
    return CALL(irfft2_op, TENSOR(input), s.count ? DIMS(&s) : NONE);
}

tn_tensor *tn_fft_irfftn(tn_tensor *input, tn_dims s) {
    return CALL(irfftn_op, TENSOR(input), s.count ? DIMS(&s) : NONE);
}

tn_tensor *tn_fft_irfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return along_several(&irfftn_op, input, s, dims, norm);
}

tn_tensor *tn_fft_hfft(tn_tensor *input, int64_t n) {
    return CALL(hfft_op, TENSOR(input), INT(n));
}

tn_tensor *tn_fft_hfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return along_one(&hfft_op, input, n, dim, norm);
}

tn_tensor *tn_fft_hfft2(tn_tensor *input, tn_dims s) {
    return CALL(hfft2_op, TENSOR(input), s.count ? DIMS(&s) : NONE);
}

tn_tensor *tn_fft_hfftn(tn_tensor *input, tn_dims s) {
    return CALL(hfftn_op, TENSOR(input), s.count ? DIMS(&s) : NONE);
}

tn_tensor *tn_fft_hfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return along_several(&hfftn_op, input, s, dims, norm);
}

tn_tensor *tn_fft_ihfft(tn_tensor *input) {
    return CALL(ihfft_op, TENSOR(input));
}

tn_tensor *tn_fft_ihfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm) {
    return along_one(&ihfft_op, input, n, dim, norm);
}

tn_tensor *tn_fft_ihfft2(tn_tensor *input) {
    return CALL(ihfft2_op, TENSOR(input));
}

tn_tensor *tn_fft_ihfftn(tn_tensor *input) {
    return CALL(ihfftn_op, TENSOR(input));
}

tn_tensor *tn_fft_ihfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm) {
    return along_several(&ihfftn_op, input, s, dims, norm);
}
