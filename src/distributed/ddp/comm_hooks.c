/* The hooks that send a whole bucket, as it is or in 16 bits. They divide first, so that the sum cannot overflow unless
   a gradient does. */
#include "distributed/support.h"

#include <tensor/distributed/comm_hooks.h>

static tn_tensor *real_buffer(const tn_grad_bucket *bucket) {
    tn_tensor *buffer = tn_grad_bucket_buffer(bucket);
    return tn_dtype_is_complex(tn_tensor_dtype(buffer)) ? tn_view_as_real(buffer) : buffer;
}

static void sum_then(tn_grad_bucket *bucket, tn_tensor *tensor, tn_comm_hook next) {
    tn_grad_bucket_then(bucket, tn_all_reduce_async(tensor, TN_COLLECTIVE_SUM, tn_grad_bucket_group(bucket)), next);
}

static void decompress(tn_grad_bucket *bucket, void *unused) {
    (void)unused;
    tn_copy_(real_buffer(bucket), tn_list_get(tn_grad_bucket_scratch(bucket), -1));
}

static void average_as(tn_grad_bucket *bucket, tn_dtype dtype) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *buffer = real_buffer(bucket);
    tn_div_(buffer, tn_int(tn_grad_bucket_divisor(bucket)));
    if (dtype == TN_DTYPE_AUTO || tn_dtype_size(tn_tensor_dtype(buffer)) <= tn_dtype_size(dtype)) {
        sum_then(bucket, buffer, NULL);
    } else {
        tn_tensor *compressed = tn_to_dtype(buffer, dtype);
        tn_list_append(tn_grad_bucket_scratch(bucket), compressed);
        sum_then(bucket, compressed, decompress);
    }
    tn_scope_end(scope);
}

void tn_allreduce_hook(tn_grad_bucket *bucket, void *data) {
    (void)data;
    average_as(bucket, TN_DTYPE_AUTO);
}

void tn_fp16_compress_hook(tn_grad_bucket *bucket, void *data) {
    (void)data;
    average_as(bucket, TN_FLOAT16);
}

void tn_bf16_compress_hook(tn_grad_bucket *bucket, void *data) {
    (void)data;
    average_as(bucket, TN_BFLOAT16);
}
