/* Rows for the fused ops of the gradient scaler. */
#include "ops/table/model.h"

static void unscale(const struct model *model) {
    tn_list *grads = model->args[0].as.list;
    bool finite = true;
    for (int64_t item = 0; item < tn_list_size(grads); item++) {
        struct array grad = array_of(tn_list_get(grads, item)), result = model_result(model, grad.shape);
        for (int64_t i = 0; i < grad.count; i++) {
            finite &= isfinite(creal(grad.at[i])) && isfinite(cimag(grad.at[i]));
            result.at[i] = grad.at[i] * creal(model_array(model, 2).at[0]);
        }
    }
    struct array found_inf = model_array(model, 1);
    model_result(model, found_inf.shape).at[0] = finite ? found_inf.at[0] : 1;
}

ROW("_amp_foreach_non_finite_check_and_unscale_", INEXACT,
    {"(<2,3> <67>) float32<>{0} float32<>{0.25} -> <2,3> <67> float32<>",
     "(<0> <>) float32<1>{1} float32<1>{2} -> <0> <> float32<1>",
     "real: (<2> <67>{1,inf,2}) float32<>{0} float32<>{0.5} -> <2> <67> float32<>",
     "real: (<1>{nan} <3>) float32<>{0} float32<>{1} -> <1> <3> float32<>",
     "(<2> int64<2>) float32<>{0} float32<>{1} ! DTYPE item 1 is int64",
     "(<2> <2>) float32<2> float32<>{1} ! SHAPE `found_inf` must have one element"},
    .flags = CONTIGUOUS | NO_DERIVATIVE, .model = unscale);

ROW("_amp_update_scale_", 1 << TN_FLOAT32,
    {"<>{8} int64<>{0} <>{0} 2 0.5 2 -> <>{8} int64<>{1}", "<>{8} int64<>{1} <>{0} 3 0.5 2 -> <>{24} int64<>{0}",
     "<>{8} int64<>{1} <>{2} 2 0.25 2 -> <>{2} int64<>{0}",
     "<>{0x1p127} int64<>{0} <>{0} 2 0.5 1 -> <>{0x1p127} int64<>{0}",
     "<>{8} int32<>{0} <>{0} 2 0.5 2 ! DTYPE `growth_tracker` must be int64"},
    .results = {SAME, INDEX}, .flags = NO_DERIVATIVE);
