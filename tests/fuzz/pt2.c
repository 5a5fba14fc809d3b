/* The .pt2 files of torch.export.save. An input is such a file, or the listing of one. Beside the tests' sample, the
   seeds are small graphs, each with a few of the forms that the importer has a rule for. Their JSON has ' for ", and `
   for '. */
#include "fuzz/programs.h"
#include "io/documents.h"

void try_input(const char *input, size_t size) {
    try_program(input, size);
}

#define TENSOR_NAMED(name) "{'as_tensor':{'name':'" #name "'}}"
#define SIZE_NAMED(name) "{'as_sym_int':{'as_name':'" #name "'}}"
#define INT(value) "{'as_int':" #value "}"
#define INTS(...) "{'as_ints':[" #__VA_ARGS__ "]}"
#define BOOL(value) "{'as_bool':" #value "}"
#define X TENSOR_NAMED(x)
#define W TENSOR_NAMED(w)
#define Y TENSOR_NAMED(y)
#define Z TENSOR_NAMED(z)

/* Each but the last of a list is followed by a comma. */
#define ARG(name, value) "{'name':'" #name "','arg':" value "}"
#define ARG_(name, value) ARG(name, value) ","
#define NODE(target, inputs, outputs) "{'target':'" target "','inputs':[" inputs "],'outputs':[" outputs "]}"
#define ATEN(op, inputs, outputs) NODE("torch.ops.aten." op, inputs, outputs)
#define HIGHER(op, inputs, outputs) NODE("torch.ops.higher_order." op, inputs, outputs)

#define RECORD(sizes, strides)                                                                                         \
    "{'dtype':7,'sizes':[" sizes "],'strides':[" strides                                                               \
    "],'storage_offset':" INT(0) ",'device':{'type':'cpu'},'requires_grad':true}"
#define SQUARE RECORD(INT(2) "," INT(2), INT(2) "," INT(1))
#define ROWS "{'as_expr':{'expr_str':'Add(Mul(Integer(2), Symbol(`s0`)), Integer(-2))','hint':" INT(2) "}}"
#define SUBGRAPH(nodes)                                                                                                \
    "{'as_graph':{'graph':{'inputs':[" X "," W "],'outputs':[" Y "],'nodes':[" nodes "],'tensor_values':{'w':" SQUARE  \
    ",'x':" SQUARE ",'y':" SQUARE "}}}}"
#define PRODUCT ATEN("mm.default", ARG_(self, X) ARG(mat2, W), Y)

/* A graph of the input x and the parameter w, whose result is y. Any further output has a spec of its own. */
static const struct graph {
    const char *nodes, *guards, *more_outputs, *more_specs;
} graphs[] = {
    {.nodes = PRODUCT},
    {.nodes = ATEN("relu.default", ARG(self, W), Y)},
    {.nodes = ATEN("add.Tensor", ARG_(self, X) ARG(other, W), Y)},
    {.nodes = ATEN("sum.dim_IntList", ARG_(self, W) ARG(dim, INTS(1)), Y)},
    {.nodes = ATEN("softmax.int", ARG_(self, W) ARG(dim, INT(1)), Y)},
    {.nodes = ATEN("narrow.default", ARG_(self, W) ARG_(dim, INT(1)) ARG_(start, INT(0)) ARG(length, INT(1)), Y)},
    {.nodes = ATEN("addcmul.default", ARG_(self, X) ARG_(tensor1, W) ARG(tensor2, W), Y)},
    {.nodes = PRODUCT,
     .guards = "'max(L[`x`].size()[0], 3) // 2 == 1 and not -L[`flat_args`][0].size()[1] % 2 > 0', 'L[`x`].a == 1'",
     .more_outputs = "," Y "," W "," X,
     .more_specs = ",{'user_input_mutation':{'user_input_name':'x'}},{'gradient_to_parameter':{'parameter_name':'w'}},"
                   "{'parameter_mutation':{'parameter_name':'w'}}"},
    {.nodes = ATEN("permute_copy.default", ARG_(self, X) ARG(dims, INTS(1, 0)), Z) "," //
     ATEN("mul_.Tensor", ARG_(self, Z) ARG(other, "{'as_float':'-Infinity'}"), Z) ","  //
     ATEN("sin.out", ARG_(self, Z) ARG(out, X), Y)},
    {.nodes = ATEN("sym_size.int", ARG_(self, X) ARG(dim, INT(0)), SIZE_NAMED(n)) ","                    //
     NODE("_operator.floordiv", ARG_(a, SIZE_NAMED(n)) ARG(b, INT(1)), SIZE_NAMED(n)) ","                //
     NODE("torch.sym_ite", ARG_(b, BOOL(true)) ARG_(t, SIZE_NAMED(n)) ARG(f, INT(2)), SIZE_NAMED(n)) "," //
     ATEN("view.default", ARG_(self, X) ARG(size, "{'as_sym_ints':[{'as_name':'n'}," INT(-1) "]}"), Y)},
    {.nodes = ATEN("as_strided.default", ARG_(self, W) ARG_(size, INTS(2)) ARG(stride, INTS(3)), Z) "," //
     ATEN("reflection_pad1d.default", ARG_(self, X) ARG(padding, INTS(1, 0)), Y)},
    {.nodes = ATEN("split_with_sizes.default",
                   ARG_(self, X) ARG(split_sizes, INTS(1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)),
                   "{'as_tensors':[{'name':'y'},{'name':'z'}]}") "," //
     ATEN("cat.default", ARG(tensors, "{'as_tensors':[{'name':'z'},{'name':'y'}]}"), Y)},
    {.nodes = ATEN("_to_copy.default",
                   ARG_(self, X) ARG_(dtype, "{'as_scalar_type':10}") ARG_(layout, "{'as_layout':7}")
                       ARG_(device, "{'as_device':{}}") ARG(memory_format, "{'as_memory_format':1}"),
                   Z) "," //
     ATEN("mul.Scalar", ARG_(self, Z) ARG(other, "{'as_complex':{'real':1.5,'imag':2}}"), Y)},
    {.nodes = ATEN("unsqueeze.default", ARG_(self, X) ARG(dim, INT(0)), Z) "," //
     ATEN("upsample_nearest1d.vec",
          ARG_(input, Z) ARG_(output_size, "{'as_none':true}") ARG(scale_factors, "{'as_floats':[1.5]}"), Z) "," //
     ATEN("_linalg_solve_ex.default", ARG_(A, W) ARG(B, X), Y "," Z "," Z "," Z)},
    {.nodes = HIGHER("cond",
                     ARG_(, BOOL(true)) ARG_(, SUBGRAPH(PRODUCT)) ARG_(, SUBGRAPH(ATEN("neg.default", ARG(self, X), Y)))
                         ARG(, "{'as_tensors':[{'name':'x'},{'name':'w'}]}"),
                     Y)},
    {.nodes = HIGHER("wrap_with_autocast",
                     ARG_(, "{'as_string':'cpu'}") ARG_(, "{'as_scalar_type':13}") ARG_(, BOOL(true))
                         ARG_(, BOOL(false)) ARG_(, SUBGRAPH(PRODUCT)) ARG_(, X) ARG(, W),
                     Y)},
    {.nodes = HIGHER("wrap_with_set_grad_enabled",
                     ARG_(, BOOL(false)) ARG_(, SUBGRAPH(ATEN("add_.Tensor", ARG_(self, W) ARG(other, X), Y))) ARG_(, X)
                         ARG(, W),
                     Y)},
    {.nodes = HIGHER("with_effects", ARG_(, X) ARG_(, "{'as_operator':'torch.ops.aten.cos.default'}") ARG(self, W),
                     Z "," Y)},
    {.nodes = ATEN("unsqueeze.default", ARG_(self, X) ARG(dim, INT(0)), Z) ","            //
     ATEN("select.int", ARG_(self, W) ARG_(dim, INT(0)) ARG(index, INT(0)), Y) ","        //
     ATEN("repeat.default", ARG_(self, W) ARG(repeats, INTS(3, 1)), TENSOR_NAMED(ww)) "," //
     ATEN("repeat.default", ARG_(self, Y) ARG(repeats, INTS(3)), TENSOR_NAMED(yy)) ","    //
     ATEN("_transformer_encoder_layer_fwd.default",
          ARG_(src, Z) ARG_(embed_dim, INT(2)) ARG_(num_heads, INT(1)) ARG_(qkv_weight, TENSOR_NAMED(ww))
              ARG_(qkv_bias, TENSOR_NAMED(yy)) ARG_(proj_weight, W) ARG_(proj_bias, Y) ARG_(use_gelu, BOOL(true))
                  ARG_(norm_first, BOOL(true)) ARG_(eps, "{'as_float':0.1}") ARG_(norm_weight_1, Y) ARG_(norm_bias_1, Y)
                      ARG_(norm_weight_2, Y) ARG_(norm_bias_2, Y) ARG_(ffn_weight_1, W) ARG_(ffn_bias_1, Y)
                          ARG_(ffn_weight_2, W) ARG_(ffn_bias_2, Y) ARG_(mask, X) ARG(mask_type, INT(0)),
          Y)},
};

#define MODEL                                                                                                          \
    "{'graph_module':{'graph':{'nodes':[%s],'outputs':[" Y "%s],'tensor_values':{'w':" SQUARE                          \
    ",'x':" RECORD(ROWS "," INT(2),                                                                                    \
                   INT(2) "," INT(1)) "}},"                                                                            \
                                      "'signature':{'input_specs':[{'parameter':{'arg':{'name':'w'},'parameter_name':" \
                                      "'w'}},{'user_input':{'arg':" X "}}],"                                           \
                                      "'output_specs':[{'user_output':{}}%s]}},'range_constraints':{'s0':{'min_val':"  \
                                      "2,'max_val':4}},'guards_code':[%s],'schema_version':{'major':8,'minor':20}}"
#define WEIGHTS "{'config':{'w':{'path_name':'0','tensor_meta':" SQUARE "}}}"

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static void add_graph_seed(const struct graph *graph) {
    char model[8000], weights[] = WEIGHTS;
    snprintf(model, sizeof model, MODEL, graph->nodes, or_empty(graph->more_outputs), or_empty(graph->more_specs),
             or_empty(graph->guards));
    ADD_LISTING_SEED(MEMBER("a/archive_format", "pt2"), MEMBER("a/data/constants/model_constants_config.json", "{}"),
                     {"a/data/weights/0", (float[]){1, 2, 3, -4}, 4 * sizeof(float)},
                     {"a/data/weights/model_weights_config.json", requote(weights), strlen(weights)},
                     {"a/models/model.json", requote(model), strlen(model)});
}

void make_seeds(void) {
    for (int i = 0; i < COUNT_OF(graphs); i++)
        add_graph_seed(&graphs[i]);
    add_archive_seed(FILES "sample.pt2");
    add_file_seed(FILES "sample.pt2");
}
