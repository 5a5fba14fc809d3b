/* Rows for Fourier transforms, short-time transforms and windows. The models are the defining sums. */
#include "ops/table/model.h"

#include <string.h>

/* ---- Transforms ---- */

struct transform {
    tn_dims dims, lengths;
    bool inverse, hermitian_input, halved_output;
    double power; /* of the number of points, which divides the result */
};

/* A Hermitian input's paired terms count twice, and then only the real part is kept. */
static number term_at(struct array x, const struct transform *t, tn_dims k) {
    number sum = 0;
    for (int64_t i = 0; i < x.count; i++) {
        tn_dims j = coordinates_of(x.shape, i), line = j;
        double turns = 0, weight = 1;
        for (int64_t d = 0; d < t->dims.count; d++) {
            int64_t dim = t->dims.at[d], n = t->lengths.at[d];
            turns += (double)(j.at[dim] * k.at[dim] % n) / (double)n;
            weight *= (j.at[dim] < n) / pow((double)n, t->power);
            if (t->hermitian_input && d == t->dims.count - 1)
                weight *= 2 * j.at[dim] > n ? 0 : 2 * j.at[dim] % n == 0 ? 1 : 2;
            line.at[dim] = k.at[dim];
        }
        if (tn_dims_equal(line, k))
            sum += weight * x.at[i] * exp((t->inverse ? 2 : -2) * M_PI * turns * I);
    }
    return t->hermitian_input ? creal(sum) : sum;
}

static void apply_transform(const struct model *model, struct transform t) {
    struct array x = model_array(model, 0);
    tn_dims shape = x.shape;
    for (int64_t d = 0; d < t.dims.count; d++) {
        int64_t dim = t.dims.at[d] = (t.dims.at[d] + shape.count) % shape.count;
        bool last = d == t.dims.count - 1;
        if (t.lengths.at[d] == -1)
            t.lengths.at[d] = last && t.hermitian_input ? 2 * (shape.at[dim] - 1) : shape.at[dim];
        shape.at[dim] = last && t.halved_output ? t.lengths.at[d] / 2 + 1 : t.lengths.at[d];
    }
    struct array y = model_result(model, shape);
    for (int64_t i = 0; i < y.count; i++)
        y.at[i] = term_at(x, &t, coordinates_of(shape, i));
}

static void primitive(const struct model *model) {
    const char *name = model->row->test.name;
    int64_t last = model_int(model, 3, 0);
    struct transform t = {.dims = *model->args[1].as.dims, .power = (double)model_int(model, 2, 0) / 2};
    t.hermitian_input = strstr(name, "c2r");
    t.halved_output = strstr(name, "r2c") && last;
    t.inverse = t.hermitian_input || (strstr(name, "c2c") && !last);
    for (int64_t d = 0; d < t.dims.count; d++)
        t.lengths.at[d] = t.hermitian_input && d == t.dims.count - 1 ? last : -1;
    apply_transform(model, t);
}

/* It reads what to do from the name, such as "fft_ihfft2". */
static void named(const struct model *model) {
    const char *name = model->row->test.name + strlen("fft_");
    const char *norm = model->args[3].kind == TN_VALUE_STRING ? model->args[3].as.string : "backward";
    char suffix = name[strlen(name) - 1];
    struct transform t = {.inverse = *name == 'i'};
    t.hermitian_input = name[t.inverse] == (t.inverse ? 'r' : 'h');
    t.halved_output = name[t.inverse] == (t.inverse ? 'h' : 'r');
    t.power = *norm == 'o' ? 0.5 : (*norm == 'b') == t.inverse;
    t.dims.count = suffix == 't' ? 1 : suffix == '2' ? 2 : model_array(model, 0).shape.count;
    for (int arg = 1; arg <= 2; arg++)
        t.dims.count = model->args[arg].kind == TN_VALUE_DIMS ? model->args[arg].as.dims->count : t.dims.count;
    for (int d = 0; d < t.dims.count; d++) {
        t.lengths.at[d] = model_item(model, 1, d, -1);
        t.dims.at[d] = model_item(model, 2, d, d - t.dims.count);
    }
    apply_transform(model, t);
}

#define FULL_REAL (1 << TN_FLOAT32 | 1 << TN_FLOAT64)

ROW("_fft_c2c", COMPLEX,
    {"<2,6> [1] 0 True", "<5,9> [0] 1 False", "<3,2,4> [2,0] 2 True", "<2,1,2,2,3> [0,1,2,4] 0 False",
     "<41> [-1] 1 True", "<2,3> [] 2 True", "<0,3> [1] 0 True",
     "<2,0> [1] 0 True ! SHAPE from 1 to 2^30 points, but got 0",
     "<3> [0] 3 True ! ARGUMENT `normalization` must be 0, 1 or 2", "<> [0] 0 True ! SHAPE cannot transform 1 dim"},
    .model = primitive);
ROW("_fft_r2c", FULL_REAL,
    {"<2,6> [1] 0 True", "<5,9> [0] 1 True", "<4,2,3> [2,0] 2 True", "<2,2,2,3> [0,1,2,3] 0 True", "<2,1> [1] 0 True",
     "<3,4> [0,1] 1 False", "<0,3> [1] 0 True", "<3> [] 0 True ! SHAPE cannot transform 0 dimensions of [3]"},
    .results = {AS_COMPLEX}, .model = primitive);
ROW("_fft_c2r", COMPLEX,
    {"<2,4> [1] 0 6", "<3,9> [0] 1 5", "<3,2,3> [2,0] 2 4", "<2,1> [1] 0 1", "<0,2> [1] 0 3",
     "<4> [0] 0 8 ! SHAPE a signal of length 8 has 5 terms, but got 4"},
    .results = {REAL_PART}, .model = primitive);

#define ALONG_ONE                                                                                                      \
    {                                                                                                                  \
        "<2,4>", "<4,2> 5 0 'ortho'", "<6> 3 -1 'forward'", "<0> 2", "<3> 0 ! SHAPE from 1 to 2^30 points, but got 0", \
            "<3> 9223372036854775807 ! SHAPE from 1 to 2^30 points", "<3> None 0 'unit' ! ARGUMENT ortho"              \
    }
#define ALONG_TWO                                                                                                      \
    {                                                                                                                  \
        "<2,2,3>", "<3,3> [2,4] [1,0] 'ortho'", "<3> ! SHAPE cannot transform 2 dimensions of [3]",                    \
            "<2,2> [2] ! ARGUMENT expected a length for each of the dimensions [-2, -1], but got [2]"                  \
    }
#define ALONG_ANY                                                                                                      \
    { "<2,2,3>", "<2,2,3> [3,-1] None 'forward'", "<3,2,2> None [2,0]", "<2,2> None [0,2] ! INDEX 2" }

ROW("fft_fft", ALL, ALONG_ONE, .results = {AS_COMPLEX}, .model = named);
ROW("fft_ifft", ALL, ALONG_ONE, .results = {AS_COMPLEX}, .model = named);
ROW("fft_rfft", BOOL | ORDERED, ALONG_ONE, .results = {AS_COMPLEX}, .model = named);
ROW("fft_irfft", ALL, ALONG_ONE, .results = {AS_REAL}, .model = named);
ROW("fft_hfft", ALL, ALONG_ONE, .results = {AS_REAL}, .model = named);
ROW("fft_ihfft", BOOL | ORDERED, ALONG_ONE, .results = {AS_COMPLEX}, .model = named);
ROW("fft_fft2", ALL, ALONG_TWO, .results = {AS_COMPLEX}, .model = named);
ROW("fft_ifft2", ALL, ALONG_TWO, .results = {AS_COMPLEX}, .model = named);
ROW("fft_rfft2", BOOL | ORDERED, ALONG_TWO, .results = {AS_COMPLEX}, .model = named);
ROW("fft_irfft2", ALL, ALONG_TWO, .results = {AS_REAL}, .model = named);
ROW("fft_hfft2", ALL, ALONG_TWO, .results = {AS_REAL}, .model = named);
ROW("fft_ihfft2", BOOL | ORDERED, ALONG_TWO, .results = {AS_COMPLEX}, .model = named);
ROW("fft_fftn", ALL, ALONG_ANY, .results = {AS_COMPLEX}, .model = named);
ROW("fft_ifftn", ALL, ALONG_ANY, .results = {AS_COMPLEX}, .model = named);
ROW("fft_rfftn", BOOL | ORDERED, ALONG_ANY, .results = {AS_COMPLEX}, .model = named);
ROW("fft_irfftn", ALL, ALONG_ANY, .results = {AS_REAL}, .model = named);
ROW("fft_hfftn", ALL, ALONG_ANY, .results = {AS_REAL}, .model = named);
ROW("fft_ihfftn", BOOL | ORDERED, ALONG_ANY, .results = {AS_COMPLEX}, .model = named);

/* ---- Frequencies ---- */

ROW("fft_fftfreq", INEXACT,
    {"4 0.5 dtype device -> <4>{0,0.5,-1,-0.5}", "5 0.2 dtype device -> <5>{0,1,2,-2,-1}", "0 1.0 dtype device -> <0>",
     "1 1.0 None device -> float32<1>{0}", "-1 1.0 dtype device ! ARGUMENT `n` must not be negative"});
ROW("fft_rfftfreq", INEXACT, {"4 0.5 dtype device -> <3>{0,0.5,1}", "5 0.2 dtype device -> <3>{0,1,2}"});
ROW("fft_fftshift", ALL,
    {"<5>{1,0,0,0,0} -> <5>{0,0,1,0,0}", "<2,2>{1,0,0,0} -> <2,2>{0,0,0,1}",
     "<2,3>{1,0,0,0,0,0} [-1] -> <2,3>{0,1,0,0,0,0}", "<3,4>", "<>", "<0,3>", "<3> [1] ! INDEX fft_fftshift"});
ROW("fft_ifftshift", ALL, {"<5>{0,0,1,0,0} -> <5>{1,0,0,0,0}", "<3,4> [0]"});

/* ---- Short-time transforms. Those of one or two points are sums and differences. ---- */

ROW("stft.center", INEXACT,
    {"<3>{1,2,4} 2 1 None None True 'reflect' False None True -> <2,4>{3,3,6,6,1,-1,-2,2}",
     "<3>{1,2,4} 2 2 None <2>{1,2} True 'constant' False False True -> <2,2>{2,10,-2,-6}",
     "<2,9> 4 2 3 <3> True 'circular' True None True", "real: <7> 4 2 2 None False 'constant' False None True True",
     "real: <6> 4 2 None complex64<4> False", "real: <8> 4 ! ARGUMENT a real signal needs `return_complex`",
     "complex: <8> 4 1 4 None True 'reflect' False True ! ARGUMENT has no one-sided transform",
     "<3> 4 1 4 None False 'reflect' False None True ! SHAPE too short for an `n_fft` of 4",
     "<8> 4 1 4 None True 'reflect' False None True True ! ARGUMENT `align_to_window` is for frames without",
     "<8> 2 ! ARGUMENT `hop_length` must be positive, but is 0", "<8> 4 1 5 ! ARGUMENT `win_length` must be from 1",
     "<8> 4 1 4 <3> ! SHAPE expected a window of shape [4]", "<> 4 ! SHAPE expected [..., samples]"},
    .results = {AS_COMPLEX});
ROW("stft", INEXACT,
    {"<3>{1,2,4} 2 1 None None False None True -> <2,2>{3,6,-1,-2}", "<2,7> 4 3 None <4> True None True"},
    .results = {AS_COMPLEX});
ROW("istft", COMPLEX,
    {"<2,4>{3,3,6,6,1,-1,-2,2} 2 1 -> <3>{1,2,4}", "<2,2>{3,6,-1,-2} 2 1 None None False False None 4 -> <4>{1,2,4,0}",
     "<2,3,3> 4 2 3 float32<3>{1,2,1} True True", "<5,3> 5 2 None None False False None 6",
     "<4,2> 4 1 None None True False True ! SHAPE expected 3 frequencies", "<3,0> 4 ! SHAPE at least one frame",
     "<3,2> 4 3 2 ! ARGUMENT leaves gaps", "<3,2> 4 1 4 None True False None -1 ! ARGUMENT `length` must not be",
     "<3,2> 4 1 4 None True False None None True ! ARGUMENT a one-sided transform gives no complex signal",
     "<3,2> 4 1 4 <4> ! ARGUMENT a complex window needs two sides"},
    .results = {REAL_PART});

/* ---- Windows. The values are SciPy's. ---- */

ROW("hann_window", REAL, {"4 dtype device -> <4>{0,0.5,1,0.5}"});
ROW("hann_window.periodic", REAL,
    {"4 False dtype device -> <4>{0,0.75,0.75,0}", "1 True dtype device -> <1>{1}", "0 False dtype device -> <0>",
     "-1 True dtype device ! ARGUMENT the length must not be negative", "1 True None device -> float32<1>{1}"});
ROW("hamming_window", REAL, {"4 dtype device -> <4>{0.08,0.54,1,0.54}"});
ROW("hamming_window.periodic", REAL,
    {"4 False dtype device -> <4>{0.08,0.77,0.77,0.08}", "1 True dtype device -> <1>{1}",
     "0 False dtype device -> <0>"});
ROW("blackman_window", REAL, {"4 dtype device -> <4>{0,0.34,1,0.34}"});
ROW("blackman_window.periodic", REAL,
    {"4 False dtype device -> <4>{0,0.63,0.63,0}", "1 True dtype device -> <1>{1}", "0 False dtype device -> <0>"});
ROW("bartlett_window", REAL, {"4 dtype device -> <4>{0,0.5,1,0.5}"});
ROW("bartlett_window.periodic", REAL,
    {"4 False dtype device -> <4>{0,0.666666666666667,0.666666666666667,0}", "1 True dtype device -> <1>{1}",
     "0 False dtype device -> <0>"});
ROW("kaiser_window", REAL, {"4 dtype device -> <4>{5.277344132e-05,0.215672744758967,1,0.215672744758967}"});
ROW("kaiser_window.periodic", REAL,
    {"4 False dtype device -> <4>{5.277344132e-05,0.518844721672361,0.518844721672361,5.277344132e-05}",
     "1 True dtype device -> <1>{1}", "0 False dtype device -> <0>"});
ROW("hamming_window.periodic_alpha", REAL, {"2 True 0.5 dtype device -> <2>{0.04,0.96}"});
ROW("hamming_window.periodic_alpha_beta", REAL, {"3 False 0.5 0.25 dtype device -> <3>{0.25,0.75,0.25}"});
ROW("kaiser_window.beta", REAL,
    {"4 False 2.5 dtype device -> <4>{0.303966229415369,0.897429020350498,0.897429020350498,0.303966229415369}",
     "3 False 1000.0 dtype device -> <3>{0,1,0}"});
ROW("general_cosine_window", REAL,
    {"4 True [0.5,2,1] dtype device -> <4>{-0.5,-0.5,3.5,-0.5}",
     "4 True [] dtype device ! ARGUMENT at least one weight"});
ROW("nuttall_window", REAL, {"4 False dtype device -> <4>{0.0003628,0.5292298,0.5292298,0.0003628}"});
ROW("cosine_window", REAL,
    {"3 False dtype device -> <3>{0.5,1,0.5}",
     "3 True dtype device -> <3>{0.38268343236509,0.923879532511287,0.923879532511287}",
     "1 True dtype device -> <1>{1}"});
ROW("gaussian_window", REAL,
    {"3 True 2.0 dtype device -> <3>{0.754839601989007,0.969233234476344,0.969233234476344}",
     "3 True 0.0 dtype device ! ARGUMENT `std` must be positive"});
ROW("exponential_window", REAL,
    {"3 False None 2.0 dtype device -> <3>{0.606530659712633,1,0.606530659712633}",
     "3 True 0.0 2.0 dtype device -> <3>{1,0.606530659712633,0.367879441171442}",
     "3 True None -1.0 dtype device ! ARGUMENT `tau` must be positive"});
