/* Dropouts as layers. */
#include "layers/arguments.h"
#include "layers/draft.h"

#include <tensor/layers.h>

struct dropout {
    tn_tensor *(*function)(tn_tensor *input, double p, bool training);
    double p;
    int sample_rank; /* of an input without a batch; 0 if no rank means that */
};

static tn_tensor *dropout_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct dropout *dropout = data;
    bool training = tn_module_is_training(self);
    int rank = dropout->sample_rank;
    if (rank > 0 && check_rank(self, input, "input", rank, rank + 1) && tn_dim(input) == rank)
        return tn_squeeze_dim(dropout->function(tn_unsqueeze(input, 0), dropout->p, training), 0);
    return dropout->function(input, dropout->p, training);
}

static tn_module *dropout_new(const char *type, struct dropout dropout) {
    struct draft draft = draft_begin(type, 0);
    require_probability(&draft, dropout.p, "p");
    describe(&draft, "p=%s", real_text(dropout.p).text);
    return draft_finish(&draft, draft_layer(&draft, dropout_forward, &dropout, sizeof dropout));
}

tn_module *tn_nn_dropout(double p) {
    return dropout_new("Dropout", (struct dropout){tn_dropout, p, 0});
}

tn_module *tn_nn_dropout1d(double p) {
    return dropout_new("Dropout1d", (struct dropout){tn_feature_dropout, p, 2});
}

tn_module *tn_nn_dropout2d(double p) {
    return dropout_new("Dropout2d", (struct dropout){tn_feature_dropout, p, 0});
}

tn_module *tn_nn_dropout3d(double p) {
    return dropout_new("Dropout3d", (struct dropout){tn_feature_dropout, p, 4});
}

tn_module *tn_nn_alpha_dropout(double p) {
    return dropout_new("AlphaDropout", (struct dropout){tn_alpha_dropout, p, 0});
}

tn_module *tn_nn_feature_alpha_dropout(double p) {
    return dropout_new("FeatureAlphaDropout", (struct dropout){tn_feature_alpha_dropout, p, 0});
}
