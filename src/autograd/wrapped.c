/* Whether a derivative will be taken, by the tape or by a transform that has wrapped the tensor. */
#include "autograd/node.h"
#include "core/wrapping.h"

#include <tensor/autograd.h>

bool wrapped_needs_derivative(const struct tensor *tensor, bool recording) {
    const struct wrapping *wrapping = tensor ? tensor->storage->wrapping : NULL;
    if (!wrapping)
        return false;
    recording &= wrapping->transform->records_below;
    return wrapping->tangent || (recording && tensor_requires_grad(wrapping->value)) ||
           wrapped_needs_derivative(wrapping->value, recording);
}

bool tn_needs_derivative(tn_tensor *handle) {
    struct tensor *tensor = handle ? tensor_get(handle, "needs_derivative") : NULL;
    bool recording = tn_is_grad_enabled();
    bool ended = tensor && tensor->storage->wrapping && tensor->storage->wrapping->transform->ended;
    return (recording && !ended && tensor_requires_grad(tensor)) || wrapped_needs_derivative(tensor, recording);
}
