/* The short-time Fourier transform and its inverse. */
#include "core/options.h"
#include "ops/checks.h"
#include "ops/fft/fft.h"

/* The first arguments of all three ops. */
#define FRAMING "Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
enum { SELF, N_FFT, HOP_LENGTH, WIN_LENGTH, WINDOW, CENTER };

static const char *const pad_mode_names[] = {"constant", "reflect", "replicate", "circular", NULL};

struct framing {
    int64_t length, hop, window_length;
    int64_t before, after; /* the zeros on each side of the window */
    bool complex_window;
};

static int64_t int_or(const tn_op_call *call, int arg, int64_t otherwise) {
    return arg_is_none(call, arg) ? otherwise : tn_arg_int(call, arg);
}

static bool read_framing(const tn_op_call *call, int fewest_dims, struct framing *framing) {
    const tn_array *self = tn_arg_array(call, SELF), *window = tn_arg_array(call, WINDOW);
    int64_t length = tn_arg_int(call, N_FFT), hop = int_or(call, HOP_LENGTH, length / 4);
    int64_t window_length = int_or(call, WIN_LENGTH, length);
    if (!check_fft_length(call, length))
        return false;
    if (self->ndim < fewest_dims)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected %s, but got shape %s",
                     fewest_dims == 1 ? "[..., samples]" : "[..., frequencies, frames]", array_shape_text(self).text);
    else if (hop < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`hop_length` must be positive, but is %lld", (long long)hop);
    else if (window_length < 1 || window_length > length)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`win_length` must be from 1 to the `n_fft` of %lld, but is %lld",
                     (long long)length, (long long)window_length);
    if (tn_error() || !check_shape(call, WINDOW, "a window", TN_DIMS(window_length)))
        return false;
    int64_t zeros = length - window_length;
    *framing = (struct framing){
        length, hop, window_length, zeros / 2, zeros - zeros / 2, window && tn_dtype_is_complex(window->dtype)};
    return true;
}

/* The window, as long as a frame. */
static tn_tensor *whole_window(tn_op_call *call, const struct framing *framing) {
    tn_tensor *window = tn_arg_tensor(call, WINDOW);
    if (!window)
        window = tn_ones(TN_DIMS(framing->window_length), TN_FLOAT32, tn_call_device(call));
    window = framing->complex_window ? window : fft_real_input(window);
    return framing->after > 0 ? tn_pad(window, TN_DIMS(framing->before, framing->after), TN_PAD_CONSTANT, 0) : window;
}

/* ---- The transform ---- */

enum { PAD_MODE = CENTER + 1, NORMALIZED, ONESIDED, RETURN_COMPLEX, ALIGN_TO_WINDOW };

static tn_tensor *padded_signal(tn_op_call *call, const struct framing *framing) {
    tn_tensor *signal = tn_arg_tensor(call, SELF);
    int mode = arg_choice(call, PAD_MODE, pad_mode_names);
    bool center = tn_arg_int(call, CENTER), aligned = int_or(call, ALIGN_TO_WINDOW, false);
    tn_dims pad = center ? TN_DIMS(framing->length / 2, framing->length / 2) : TN_DIMS(framing->before, framing->after);
    if (center && aligned)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`align_to_window` is for frames without `center`");
    if (center || aligned)
        signal = tn_pad(signal, pad, (tn_pad_mode)mode, 0);
    if (!tn_error() && tn_size(signal, -1) < framing->length)
        tn_call_fail(call, TN_ERROR_SHAPE, "signals of shape %s are too short for an `n_fft` of %lld",
                     array_shape_text(tn_arg_array(call, SELF)).text, (long long)framing->length);
    return signal;
}

static void stft_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, SELF)->dtype;
    struct framing framing;
    if (!check_dtype(call, dtype, INEXACT) || !read_framing(call, 1, &framing))
        return;
    bool is_complex = tn_dtype_is_complex(dtype) || framing.complex_window;
    bool onesided = int_or(call, ONESIDED, !is_complex);
    if (is_complex && onesided)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a complex signal or window has no one-sided transform");
    else if (!is_complex && arg_is_none(call, RETURN_COMPLEX))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a real signal needs `return_complex`");
    tn_tensor *frames = tn_unfold(widened(padded_signal(call, &framing)), -1, framing.length, framing.hop);
    if (!arg_is_none(call, WINDOW) || framing.after > 0)
        frames = tn_mul(frames, whole_window(call, &framing));
    tn_fft_norm norm = tn_arg_int(call, NORMALIZED) ? TN_FFT_NORM_ORTHO : TN_FFT_NORM_BACKWARD;
    tn_tensor *terms = tn_mt((onesided ? tn_fft_rfft_with : tn_fft_fft_with)(frames, TN_NONE, -1, norm));
    tn_set_result(call, 0, int_or(call, RETURN_COMPLEX, true) ? terms : tn_view_as_real(terms));
}

#define STFT_FLAGS "bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None"

const tn_op stft_op = {
    SCHEMA("stft.center(" FRAMING "bool center=True, str pad_mode='reflect', " STFT_FLAGS ") -> Tensor"),
    .compose = stft_compose,
};

static void uncentred_stft_compose(tn_op_call *call) {
    FORWARD(call, stft_op, tn_arg_value(call, SELF), tn_arg_value(call, N_FFT), tn_arg_value(call, HOP_LENGTH),
            tn_arg_value(call, WIN_LENGTH), tn_arg_value(call, WINDOW), BOOL(false), STRING("constant"),
            tn_arg_value(call, 5), tn_arg_value(call, 6), tn_arg_value(call, 7), tn_arg_value(call, 8));
}

const tn_op uncentred_stft_op = {
    SCHEMA("stft(" FRAMING STFT_FLAGS ") -> Tensor"),
    .compose = uncentred_stft_compose,
};

/* ---- The inverse ---- */

enum { INVERSE_NORMALIZED = CENTER + 1, INVERSE_ONESIDED, LENGTH, COMPLEX_SIGNAL };

/* Where the squares of the windows add up to less, a sample is lost. PyTorch draws the line here too. */
#define LEAST_COVER 1e-11

static bool check_inverse(const tn_op_call *call, const struct framing *framing) {
    const tn_array *self = tn_arg_array(call, SELF);
    int64_t frequencies = self->shape[self->ndim - 2], frames = self->shape[self->ndim - 1];
    bool onesided = int_or(call, INVERSE_ONESIDED, frequencies != framing->length);
    int64_t expected = onesided ? framing->length / 2 + 1 : framing->length;
    if (frequencies != expected || frames == 0 || frames > INT64_MAX / 2 / framing->length)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected %lld frequencies and at least one frame, but got shape %s",
                     (long long)expected, array_shape_text(self).text);
    else if (framing->hop > framing->window_length)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a `hop_length` of %lld leaves gaps between windows of %lld",
                     (long long)framing->hop, (long long)framing->window_length);
    else if (tn_arg_int(call, COMPLEX_SIGNAL) ? onesided : framing->complex_window)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s",
                     onesided && !framing->complex_window ? "a one-sided transform gives no complex signal"
                                                          : "a complex window needs two sides and a complex signal");
    else if (int_or(call, LENGTH, 0) < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`length` must not be negative, but is %lld",
                     (long long)tn_arg_int(call, LENGTH));
    return !tn_error();
}

/* From [..., count, length] to [..., samples]. `positions` says which sample each element of the frames is. */
static tn_tensor *overlap_add(tn_tensor *frames, tn_tensor *positions, int64_t samples) {
    tn_tensor *flat = tn_flatten(frames, -2, -1);
    if (!flat)
        return NULL;
    tn_dims shape = tn_shape(flat);
    shape.at[shape.count - 1] = samples;
    return tn_index_add(tn_new_zeros(flat, shape), -1, positions, flat);
}

static void istft_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, SELF);
    struct framing framing;
    if (!check_dtype(call, self->dtype, COMPLEXES) || !read_framing(call, 2, &framing) ||
        !check_inverse(call, &framing))
        return;
    int64_t count = self->shape[self->ndim - 1], samples = framing.length + framing.hop * (count - 1);
    int64_t start = tn_arg_int(call, CENTER) ? framing.length / 2 : 0,
            length = int_or(call, LENGTH, samples - 2 * start);
    int64_t end = length < samples - start ? start + length : samples;

    tn_fft_norm norm = tn_arg_int(call, INVERSE_NORMALIZED) ? TN_FFT_NORM_ORTHO : TN_FFT_NORM_BACKWARD;
    tn_tensor *frames = (tn_arg_int(call, COMPLEX_SIGNAL) ? tn_fft_ifft_with : tn_fft_irfft_with)(
        tn_mt(tn_arg_tensor(call, SELF)), framing.length, -1, norm);
    tn_tensor *window = whole_window(call, &framing), *positions = tn_arange(0, samples, 1, TN_INT64, self->device);
    positions = tn_flatten(tn_unfold(positions, 0, framing.length, framing.hop), 0, 1);
    frames = tn_mul(frames, window);
    window =
        tn_to_dtype(window, framing.complex_window ? tn_tensor_dtype(frames) : dtype_real(tn_tensor_dtype(frames)));
    tn_tensor *squares = tn_expand(tn_square(window), TN_DIMS(count, framing.length));
    tn_tensor *sums = tn_slice(overlap_add(frames, positions, samples), -1, start, end, 1);
    tn_tensor *cover = tn_slice(overlap_add(squares, positions, samples), -1, start, end, 1);
    tn_tensor *covered = tn_logical_not(tn_lt(tn_abs(tn_detach(cover)), tn_float(LEAST_COVER)));
    if (check_values(call, covered, "the windows are all 0 at some sample, which cannot be recovered"))
        tn_set_result(call, 0, fitted_to(tn_div(sums, cover), self->ndim - 2, length));
}

const tn_op istft_op = {
    SCHEMA("istft(" FRAMING "bool center=True, bool normalized=False, bool? onesided=None, int? length=None, "
           "bool return_complex=False) -> Tensor"),
    .compose = istft_compose,
};

/* ---- The typed functions ---- */

static const tn_stft_options defaults = {
    .size = sizeof defaults,
    .hop_length = TN_NONE,
    .win_length = TN_NONE,
    .length = TN_NONE,
    .pad_mode = TN_PAD_REFLECT,
    .center = true,
};

void tn_stft_options_init(tn_stft_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static tn_value onesided_value(const tn_op *op, tn_stft_sides sides) {
    static const char *const names[] = {"auto", "one", "two", NULL};
    choice_value(op, "tn_stft_sides", (int)sides, names);
    return sides == TN_STFT_SIDES_AUTO ? NONE : BOOL(sides == TN_STFT_ONE_SIDED);
}

tn_tensor *tn_stft(tn_tensor *input, int64_t n_fft, const tn_stft_options *given) {
    tn_stft_options options = defaults;
    options_read(&options, sizeof options, given, "stft");
    tn_pad_mode mode = options.center ? options.pad_mode : TN_PAD_CONSTANT;
    return CALL(stft_op, TENSOR(input), INT(n_fft), INT(options.hop_length), INT(options.win_length),
                TENSOR(options.window), BOOL(options.center),
                choice_value(&stft_op, "tn_pad_mode", (int)mode, pad_mode_names), BOOL(options.normalized),
                onesided_value(&stft_op, options.sides), BOOL(true), BOOL(options.align_to_window));
}

tn_tensor *tn_istft(tn_tensor *input, int64_t n_fft, const tn_stft_options *given) {
    tn_stft_options options = defaults;
    if (options_read(&options, sizeof options, given, "istft") && options.align_to_window)
        tn_error_set(TN_ERROR_UNSUPPORTED, "istft: cannot invert a transform with `align_to_window`");
    return CALL(istft_op, TENSOR(input), INT(n_fft), INT(options.hop_length), INT(options.win_length),
                TENSOR(options.window), BOOL(options.center), BOOL(options.normalized),
                onesided_value(&istft_op, options.sides), INT(options.length), BOOL(options.complex_signal));
}
