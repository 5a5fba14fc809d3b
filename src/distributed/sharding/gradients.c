/* What needs all ranks' shards of the gradients: their norm, and whether any has overflowed. */
#include "core/caller.h"
#include "distributed/sharding/fsdp.h"

tn_status tn_fsdp_set_gradient_sync(tn_module *model, bool sync) {
    NAME_HANDLE_ERRORS();
    tn_list *parameters = tn_module_parameters(model);
    struct fsdp *fsdp = require_fsdp(parameters, "fsdp_set_gradient_sync");
    if (fsdp)
        fsdp->sync_gradients = sync;
    tn_free(parameters);
    return tn_error_code();
}

/* ---- Clipping ---- */

/* This rank's part of the norm, in a dtype that depends only on the shards, and so is the same on all ranks. */
static tn_tensor *own_norm(const struct fsdp *fsdp, tn_list *shards, double norm_type, const char *caller) {
    tn_list *grads = tn_list_new();
    tn_dtype dtype = TN_FLOAT32;
    for (int64_t i = 0; i < tn_list_size(shards) && !tn_error(); i++) {
        tn_tensor *shard = tn_list_get(shards, i);
        if (!shard)
            continue;
        if (!find_shard(shard))
            tn_error_set(TN_ERROR_ARGUMENT, "%s: item %lld is not a shard", caller, (long long)i);
        dtype = tn_promote_types(dtype, tn_tensor_dtype(shard));
        /* Every rank has a 0-d parameter, which must count once. */
        if (tn_dim(shard) > 0 || fsdp->rank == 0)
            tn_list_append(grads, tn_grad(shard));
    }
    return tn_to(tn_get_total_norm(grads, norm_type), fsdp->options.device, dtype, false, TN_PRESERVE_FORMAT);
}

tn_tensor *tn_fsdp_clip_grad_norm_(tn_list *shards, double max_norm, double norm_type) {
    NAME_HANDLE_ERRORS();
    const char *caller = "fsdp_clip_grad_norm_";
    const struct fsdp *fsdp = require_fsdp(shards, caller);
    if (!fsdp)
        return NULL;
    if (!(norm_type > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `norm_type` must be above 0, but is %g", caller, norm_type);
    tn_scope scope = plain_scope();
    tn_tensor *own = own_norm(fsdp, shards, norm_type, caller), *norms = tn_new_empty(own, TN_DIMS(fsdp->world_size));
    tn_all_gather(norms, own, fsdp->group);
    tn_tensor *norm = tn_linalg_vector_norm(norms, norm_type, TN_NO_DIMS, false);
    tn_clip_grads_with_norm_(shards, max_norm, fsdp->options.cpu_offload ? tn_to_device(norm, tn_cpu()) : norm);
    return tn_scope_end_with(scope, tn_error() ? NULL : norm);
}

/* ---- The scaler ---- */

static void share_overflow(tn_tensor *found_inf, void *group) {
    tn_all_reduce(found_inf, TN_COLLECTIVE_MAX, group);
}

tn_scaler *tn_sharded_grad_scaler(tn_device device, tn_process_group *group, const tn_scaler_options *options) {
    NAME_HANDLE_ERRORS();
    if (tn_get_world_size(group) < 1)
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_scaler *scaler = tn_grad_scaler(device, options);
    tn_scaler_set_overflow_hook(scaler, share_overflow, tn_keep(tn_ref(group)), free_handle);
    return tn_scope_end_with(scope, tn_error() ? NULL : scaler);
}
