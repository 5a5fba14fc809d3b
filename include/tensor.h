/* libtensor: tensors, autograd and training for C.

   Three rules hold everywhere:
     - A returned handle belongs to the innermost scope, and arguments are borrowed (<tensor/scope.h>).
     - The first error stays until it is cleared, and later calls do nothing (<tensor/error.h>).
     - Ops have PyTorch's names, argument order and results. One that ends in _ works in place.

   An options struct starts with its own size, so that it can grow. Get one from its _defaults function (in a binding,
   from _init), change what you need, and pass its address; NULL means the defaults. Leave `reserved` as it comes.

   A callback that the library keeps comes with a `void *` and its destructor, which is also called if the call fails.
   Several results come through out-pointers, where NULL skips one.

   Within a major version, a program works with any later library:
     - A struct that starts with `size` may gain members at its end, as may one that says so. No other struct changes.
     - An enum keeps its values and may gain more, so give a switch over one a default.
     - TN_MAX_DIMS, TN_MAX_ARGS, TN_LOOP_MAX_OPERANDS and TN_ERROR_MESSAGE_SIZE stay. Other limits may rise.
   Macros and inline functions only fill structs, call exported functions or convert numbers, so a binding needs none.

   To write an op or a kernel, also include <tensor/op.h>; for a type of handle, <tensor/object.h>. */
#ifndef TENSOR_H
#define TENSOR_H

#include <tensor/activation.h>
#include <tensor/amp.h>
#include <tensor/attention.h>
#include <tensor/autocast.h>
#include <tensor/autograd.h>
#include <tensor/averaging.h>
#include <tensor/base.h>
#include <tensor/bijectors.h>
#include <tensor/call.h>
#include <tensor/compare.h>
#include <tensor/complex.h>
#include <tensor/conv.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/data.h>
#include <tensor/device.h>
#include <tensor/distributions.h>
#include <tensor/dlpack.h>
#include <tensor/embedding.h>
#include <tensor/error.h>
#include <tensor/fft.h>
#include <tensor/files.h>
#include <tensor/function.h>
#include <tensor/gradcheck.h>
#include <tensor/half.h>
#include <tensor/hooks.h>
#include <tensor/index.h>
#include <tensor/init.h>
#include <tensor/layers.h>
#include <tensor/linalg.h>
#include <tensor/list.h>
#include <tensor/loss.h>
#include <tensor/memory.h>
#include <tensor/names.h>
#include <tensor/nn.h>
#include <tensor/norm.h>
#include <tensor/optim.h>
#include <tensor/package.h>
#include <tensor/parametrize.h>
#include <tensor/pointwise.h>
#include <tensor/pool.h>
#include <tensor/products.h>
#include <tensor/profiler.h>
#include <tensor/program.h>
#include <tensor/quantization.h>
#include <tensor/quantized_ops.h>
#include <tensor/random.h>
#include <tensor/recurrent.h>
#include <tensor/recurrent_layers.h>
#include <tensor/reduce.h>
#include <tensor/resample.h>
#include <tensor/resume.h>
#include <tensor/runner.h>
#include <tensor/scan.h>
#include <tensor/scheduler.h>
#include <tensor/scope.h>
#include <tensor/settings.h>
#include <tensor/shape.h>
#include <tensor/sort.h>
#include <tensor/special.h>
#include <tensor/statistics.h>
#include <tensor/transformer.h>
#include <tensor/transforms.h>

#endif
