/* What the types do not say: the arguments with which a function succeeds, and its exceptions to the rules.
   Names are shell patterns, with | between them. */
#include "misuse/misuse.h"

#include <fnmatch.h>

/* ---- Good specimens, as "path=specimens". The first match counts. ---- */

/* By an argument's type and name. */
static const struct {
    const struct type *type;
    const char *specimens;
} by_name[] = {
    {&type_int64_t, "dim|dim0|start_dim|axis|index|group|offset|diagonal|start|low|from|rank|storage_offset=0|1|2|3 "
                    "dim1|end_dim|stride|step|groups|num_groups=1|0|2 dim2=0|1 padding|output|item|blank=0 "
                    "quant_min=0 quant_max=127 in_dims=0 *_splits=2"},
    {&type_int, "index|arg=0|1|2|3|4|5|6|7 world_size=1 level=1 rank|source|destination|port=0"},
    {&type_int32_t, "node|id=1|2|3 result=0"},
    {&type_double, "*timeout=20 a|from|lower|min_val|min=0.25"},
    {&type_tn_dims,
     "dims=[0]|[0,1]|[1] padding|pad=[0]|[0,0]|[1,1] dilation|stride=[1] kernel_size=[2]|[1] strides=[2,1]"},
    {&type_tn_tensor_p, "index|indices=i[2]|i[2,2]|i[2,2,2]|i[2,2,2,2]|i[2,2,2,2,2] mask|condition=b[2,2] "
                        "bias|running_*|bias_?h|tau=f[2] alpha|beta=0.5 loss=h[] leaf=g[2,2] pivots=j[2]=1,2 "
                        "batch_sizes=i[1]=2 sorted_indices=i[2] lengths|*_lengths=i[2]=1,1"},
    {&type_tn_list_p, "parameters=g[2,2]+g[2,2] inputs=f[2,2] outputs=h[2,2] grad_outputs|tangents=f[2,2]"},
    {&type_const_char_p, "path=@new# index_path=@new#.safetensors.index.json host=127.0.0.1 url=file://@new# "
                         "key|keys=key to=worker function=echo maker=sgd name=weight"},
};

/* By function. A rule here also sets a member that has a default, and the path @ picks the stage. */
static const struct {
    const char *functions, *specimens;
} by_function[] = {
    /* The core */
    {"tn_device_parse", "text=cpu"},
    {"tn_set_num_threads", "count=1"},
    {"tn_set_setting", "value=0"},
    {"tn_memory_set_*", "bytes=2^28"},
    {"tn_set_quantized_engine", "name=reference"},
    {"tn_object_data|tn_handle_has_type", "handle=tn_object_new"},
    {"tn_read", "count=4"},
    {"tn_error_set|tn_call_fail|tn_kernel_fail|tn_future_set_error", "code=13"},
    {"tn_storage_refill", "tensor=r[2,2] source=f[2,2]"},
    {"tn_list_copy", "list=g[2,2]"},
    {"tn_clone", "self=g[2,2]"},
    {"tn_promote_types", "a|b=9"},
    {"tn_list_*", "list=weight:f[2,2]+bias:f[2]"},
    {"tn_metadata_*", "key=text"},
    {"tn_load|tn_load_with|tn_load_safetensors", "path=@saved.safetensors"},
    {"tn_load_npy", "path=@saved.npy"},
    {"tn_program_load*", "path|data=@saved.program bytes=4096"},
    {"tn_program_save", "extra_files=name:u[2]"},
    {"*_training_state*", "state.others.?.name=new#"},
    {"tn_profiler_add_events",
     "@=profiler recording=tn_profiler_recording events.?.parent=-1 events.?.start=-9 events.?.input_count=2"},
    {"*_load_training_state*", "path=@saved.state"},
    {"tn_find_dim*|tn_rename*|tn_refine_names|tn_align_*|*flatten_named",
     "self|other=n[2,2] name=a names|order=a,b new_name=c new_names=c,d sizes=[1,2]"},

    /* Ops by name, and inside callbacks */
    {"tn_op_find|tn_call_by_name", "name=add.Tensor"},
    {"tn_call|tn_call_into|tn_call_by_name", "result_count|output_count=1"},
    {"tn_register_op", "op=new:"},
    {"tn_register_kernel", "op=uncalled"},
    {"tn_unregister_interceptor", "@=interceptor level=41"},
    {"tn_*_interceptor_enabled", "level=32"},
    {"tn_call_next", "@=interceptor"},
    {"tn_define_view*", "@=view offset=0"},
    {"tn_set_result|tn_empty_result", "@=compose"},
    {"tn_set_list_result", "@=list"},
    {"tn_saved_tensors", "@=backward"},
    {"tn_queue_backward_callback", "@=derivative"},
    {"tn_arg_dim", "index=2"},
    {"tn_define_*|tn_require_arg|tn_set_call_dtype", "dtype=9 format=1 count=1"},
    {"tn_promote_args", "count=1"},

    /* Autograd */
    {"tn_autograd_grad", "outputs|inputs=tn_list_copy"},
    {"tn_grad*check", "inputs=G[2]"},
    {"tn_mark_dirty|tn_mark_non_differentiable", "input|output=tn_clone"},

    /* Ops */
    {"tn_index|tn_index_put*", "keys.0.kind=2 keys.1.kind=5 keys.?.tensor=i[2] values=0.5"},
    {"tn_einsum", "equation=ij,jk->ik"},
    {"tn_meshgrid", "indexing=ij"},
    {"tn_movedim|tn_tensordot", "source|destination|dims_*=[0]"},
    {"tn_cross", "self|other=f[3]"},
    {"tn_col2im*", "input=f[4,1]"},
    {"tn_embedding_bag*|tn_nn_embedding_bag_forward",
     "layer=tn_nn_embedding_bag input=i[2] offsets=i[2]=0,1 per_sample_weights=f[2]"},
    {"tn_stft|tn_istft", "n_fft=4"},
    {"tn_stft", "input=f[8]"},
    {"tn_istft", "input=c[3,2] options.center=false"},
    {"*fractional_max_pool3d*|tn_max_unpool3d",
     "input=f[1,1,4,4,4] output_size=[2]|[4] random_samples=f[1,1,3] output_ratio=[] indices=i[1,1,4,4,4]"},
    {"tn_interpolate_with|tn_nn_upsample_with", "options.output_size=[2]"},
    {"tn_affine_grid", "theta=f[2,2,3] size=[2,2,2,2]"},
    {"tn_nll_loss_with", "target=i[2] weight=f[2]"},
    {"tn_ctc_loss*", "log_probs=f[2,2,2] targets=i[2]=1,1"},
    {"tn_binomial", "count=f[1]=2 prob=f[1]"},
    {"tn_gradient_with", "coordinates=f[2] edge_order=1"},
    {"tn_histogramdd_*", "weight=f[2] edges=f[2]=0,1+f[2]=0,1 range=[0,1,0,1]"},
    {"tn_lstm*|tn_nn_lstm*_forward*", "params=f[8,2]+f[8,2]+f[8]+f[8] weight_?h=f[8,2] bias_?h=f[8]"},
    {"tn_gru*", "params=f[6,2]+f[6,2]+f[6]+f[6] weight_?h=f[6,2] bias_?h=f[6]"},
    {"tn_rnn_*", "params=f[2,2]+f[2,2]+f[2]+f[2]"},
    {"tn_lstm|tn_gru|tn_rnn_tanh|tn_rnn_relu|*_data|tn_nn_rnn_forward*|tn_nn_lstm_forward*", "input|?x=f[1,2,2]"},

    /* Quantized ops */
    {"tn_dequantize_*|tn_quantized_*pool2d", "input=u[2,2,2,2]"},
    {"tn_quantized_conv", "input.values=u[2,2,2,2] weight=q[2,2,2,2]"},
    {"tn_weight_only_embedding", "input=i[2]"},
    {"tn_quantized_batch_norm", "weight=f[2]"},
    {"tn_*quantize_per_*|tn_quantized_*|tn_weight_only_*",
     "scale|input.scale|?.scale=0.5 zero_point|input.zero_point|?.zero_point=1 scales|weight_scale=f[2] "
     "zero_points=i[2] dtype=2 weight=q[2,2] input.values|?.values=u[2,2]"},

    /* Distributions and programs */
    {"tn_mixture_distribution", "categorical=tn_categorical_distribution"},
    {"tn_categorical_distribution", "probs=f[2,2,2]"},
    {"tn_distribution_parameter", "name=loc"},
    {"tn_program_add_input|tn_program_set_input", "spec.ranges=NULL spec.dtype=9 spec.ranges.?.least=1"},
    {"tn_program_add_state", "kind=2 name=new#"},
    {"tn_program_add_call|tn_program_set_arg|tn_program_remove",
     "program=relu id=3 *.value=NULL *.count=1 *.vars.?.node=1"},
    {"tn_program_rewrite", "program=relu pattern|replacement=pattern"},
    {"tn_observer_qparams", "observer=observer"},
    {"tn_quantization_convert", "prepared=calibrated"},

    /* Modules */
    {"tn_module_register_buffer*|tn_module_add_module|tn_module_append|tn_module_insert", "name=new child=other"},
    {"tn_module_get_*|tn_module_child*|tn_module_contains", "module=parent path=weight|buffer|0"},
    {"tn_module_register_parametrization*", "parametrization=other"},
    {"tn_module_set_parametrized|tn_module_remove_parametrizations", "module=parametrized"},
    {"tn_nn_bilinear_forward", "layer=tn_nn_bilinear"},
    {"tn_nn_distance_forward", "layer=tn_nn_pairwise_distance"},
    {"tn_nn_conv_transpose_forward", "layer=tn_nn_conv_transpose1d output_size=[3]"},
    {"tn_nn_max_pool_forward", "layer=tn_nn_max_pool1d_with_indices"},
    {"tn_nn_max_unpool_forward", "layer=tn_nn_max_unpool1d indices=i[2,2] output_size=[4]"},
    {"tn_nn_batch_norm_*", "layer=tn_nn_batch_norm1d"},
    {"tn_nn_adaptive_log_softmax_*", "layer=tn_nn_adaptive_log_softmax_with_loss cutoffs=[1] div_value=2 target=i[2]"},
    {"tn_nn_rnn_*", "layer=tn_nn_rnn cell=tn_nn_rnn_cell"},
    {"tn_nn_lstm_*", "layer=tn_nn_lstm cell=tn_nn_lstm_cell"},
    {"tn_nn_multihead_attention_*", "layer=tn_nn_multihead_attention"},
    {"tn_nn_transformer|tn_nn_transformer_*_layer", "options.dim_feedforward=2 num_*_layers=1"},
    {"tn_nn_transformer_*", "encoder*=tn_nn_transformer_encoder_layer decoder*=tn_nn_transformer_decoder_layer "
                            "transformer=tn_nn_transformer"},

    /* Training */
    {"tn_scaler_load_state_dict", "state=tn_scaler_state_dict"},
    {"tn_scaler_update", "scaler=stepped"},
    {"tn_scaler_found_inf", "optimizer=unscaled"},
    {"tn_average_load_state_dict", "state=tn_average_state_dict"},
    {"tn_loader_load_state_dict", "state=tn_loader_state_dict"},
    {"tn_module_load_state_dict*|tn_functional_call", "state=tn_module_state_dict"},
    {"tn_optimizer_load_state_dict", "state=tn_optimizer_state_dict"},
    {"tn_scheduler_load_state_dict", "state=tn_scheduler_state_dict"},
    {"*_optimizer_*_option", "name=lr"},
    {"tn_optimizer_new", "rule.options.0.name=lr"},
    {"tn_scheduler_step_metric", "scheduler=tn_reduce_lr_on_plateau"},
    {"tn_scheduler_step_to", "scheduler=tn_cosine_annealing_warm_restarts"},
    {"tn_sequential_lr|tn_chained_scheduler", "schedulers.1=tn_exponential_lr"},

    /* Distributed */
    {"tn_tcp_store", "serves=true"},
    {"tn_init_process_group|tn_rpc_new",
     "options.store=tn_tcp_store options.rank=0 options.world_size=1 options.timeout|options.start_timeout=20"},
    {"tn_register_collective_backend", "backend.name=new#"},
    {"tn_new_group", "count=1"},
    {"tn_ddp_*|tn_join_add_ddp", "ddp=tn_ddp"},
    {"tn_fsdp_*", "model=sharded optimizer=of_shards"},
    {"tn_fsdp_full_shape|tn_fsdp_clip_grad_norm_", "shard=shard shards=shard"},
    {"tn_fsdp_load_full_state_dict", "state=tn_fsdp_full_state_dict"},
    {"tn_fsdp_load_full_optimizer_state_dict", "state=tn_fsdp_full_optimizer_state_dict"},
    {"tn_zero_owner|tn_zero_full_state_dict|tn_join_add_zero", "optimizer=zero"},

    /* RPC */
    {"tn_rpc_start", "rpc=tn_rpc_new"},
    {"tn_rpc_register*", "name=new#"},
    {"tn_rpc_worker_rank|tn_rpc_is_connected", "name=worker"},
    {"tn_rpc_get_rref", "values=with_rref index=4"},
    {"tn_future_set_*", "future=tn_future_new"},
    {"tn_remote_module_*|tn_pipeline_new",
     "remote|stages.?=tn_remote_module loss=remote_loss state=tn_remote_module_state_dict"},
    {"tn_pipeline_step", "targets=f[2,2]"},
    {"tn_rpc_optimizer_load_state_dict", "state=tn_rpc_optimizer_state_dict"},
};

/* ---- Exceptions ---- */

static const struct {
    const char *functions, *paths;
    unsigned traits;
} exceptions[] = {
    /* Only loopback servers and the scratch folder are ever named. */
    {"*", "*path|host|url|*.init_method|*.address|*.public_endpoint", ONLY_NULL},
    {"tn_tcp_store", "serves", ONLY_GOOD},
    /* These rightly wait for a key that nobody sets. */
    {"tn_store_get|tn_store_wait", "key|keys.?", ONLY_NULL},
    /* They write the struct, and do not read it. */
    {"*_init", "options|qconfig|state", ONLY_NULL},

    /* The header says that a leaf and its gradient then keep each other alive. */
    {"tn_backward_with", "options.create_graph", ONLY_GOOD},

    /* They only compare, describe or pack values, or answer whether there is such a thing. */
    {"tn_dims_equal|tn_device_equal|tn_dims_text|tn_device_text|tn_dtype_*|tn_device_count|tn_is_autocast_enabled|"
     "tn_get_autocast_dtype|tn_key_tensor|tn_handle_*",
     "", ACCEPTS},
    /* A device is checked where it is used. */
    {"tn_program_*_input|tn_arg_device|tn_join_begin", "spec.device|otherwise|options.device", ACCEPTS},
    /* A later version may have more codes. */
    {"tn_error_restore|tn_future_set_error", "*code", ACCEPTS},
    /* These are not read in the good call, or are refused for being there at all. */
    {"tn_index*|tn_call_into", "keys.0.tensor|outputs.1", ACCEPTS},
    {"tn_istft|tn_quantized_pack", "options.pad_mode|conv.stride|conv.padding|conv.dilation", ACCEPTS},
    {"tn_program_add_call|tn_program_set_arg", "*.value", ACCEPTS},
    {"tn_send*|tn_recv*", "tensor", ACCEPTS},
    {"tn_profiler_add_events", "events.?.size", ACCEPTS},
    {"tn_quantized_add|tn_quantized_batch_norm", "options.residual.*|options.packed_weight", ACCEPTS},
    /* It reports by its status alone. */
    {"tn_free", "", ACCEPTS | CHANGES_ERROR},

    /* The message is the caller's, or starts with a name that the caller gave. */
    {"tn_error_set|tn_error_restore|tn_object_data|tn_optimizer_new", "", UNNAMED},
    /* The message names the op, which ATen calls something else. */
    {"tn_quantized_linear|tn_quantized_conv", "options.packed_weight", UNNAMED},
    {"tn_call|tn_call_tensor|tn_call_into|tn_call_by_name|tn_normal_|tn_mt|tn_reverse_dims|tn_argwhere|tn_unique*_with|"
     "tn_cross_entropy*|tn_nll_loss*|tn_grid_sample*|tn_affine_grid",
     "", UNNAMED},

    {"tn_print|tn_module_print", "", PRINTS},
    {"tn_error_clear|tn_error_take|tn_error_restore", "", CHANGES_ERROR},
    {"tn_register_collective_backend", "", KEEPS_DATA},
    /* Their job is to record an error. */
    {"tn_error_set|tn_call_fail|tn_kernel_fail", "", CANNOT_SUCCEED},
    /* They need a GPU, a second rank, or a plug-in. */
    {"tn_cuda_graph_begin|tn_cuda_graph_end|tn_cuda_graph_replay|tn_pin_memory|tn_send*|tn_recv*|tn_load_library", "",
     CANNOT_SUCCEED},
};

/* ---- Looking them up ---- */

static bool matches(const char *patterns, size_t length, const char *name) {
    for (const char *end = patterns + length; patterns <= end;) {
        char pattern[SPECIMEN_ROOM];
        size_t size = 0;
        for (; patterns < end && *patterns != '|'; patterns++)
            pattern[size++] = *patterns;
        pattern[size] = '\0';
        patterns++;
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

static const char *find_in(const char *rules, const char *path) {
    for (; *rules; rules += strspn(rules, " ")) {
        size_t length = strcspn(rules, "=");
        if (matches(rules, length, path))
            return rules + length + 1;
        rules += strcspn(rules, " ");
    }
    return NULL;
}

const char *specimens_for_name(const struct type *type, const char *name) {
    for (int i = 0; i < COUNT_OF(by_name); i++)
        if (by_name[i].type == type)
            return find_in(by_name[i].specimens, name);
    return NULL;
}

const char *specimens_for_function(const char *function, const char *path) {
    /* A plan asks about one function many times. */
    static const char *last;
    static bool applies[COUNT_OF(by_function)];
    for (int i = 0; function != last && i < COUNT_OF(by_function); i++)
        applies[i] = matches(by_function[i].functions, strlen(by_function[i].functions), function);
    last = function;
    const char *found = NULL;
    for (int i = 0; !found && i < COUNT_OF(by_function); i++)
        found = applies[i] ? find_in(by_function[i].specimens, path) : NULL;
    return found;
}

unsigned traits_of(const char *function, const char *path) {
    unsigned traits = 0;
    for (int i = 0; i < COUNT_OF(exceptions); i++)
        if (matches(exceptions[i].paths, strlen(exceptions[i].paths), path) &&
            matches(exceptions[i].functions, strlen(exceptions[i].functions), function))
            traits |= exceptions[i].traits;
    return traits;
}
