/* Functions as objects. */
#include "transforms/func.h"
#include "core/error.h"
#include "core/heap.h"

static void func_destroy(struct object *object) {
    struct func *func = (struct func *)object;
    destroy_data(func->callable.data, func->destroy);
    object_release(func->inner);
    free(func);
}

static struct func *func_alloc(int64_t tail_count) {
    struct func *func = pending_error() ? NULL : heap_zeroed(1, sizeof *func + (size_t)tail_count * sizeof *func->tail);
    if (func)
        object_init(&func->object, KIND_FUNC, func_destroy);
    return func;
}

struct func *func_around(tn_func *handle, tn_list_function function, int64_t tail_count, const char *caller) {
    struct func *inner = handle_use(handle, KIND_FUNC, caller), *func = func_alloc(tail_count);
    if (func) {
        func->inner = object_retain(inner);
        func->callable = (struct callable){function, func};
    }
    return func;
}

tn_func *tn_func_new(tn_list_function function, void *data, tn_destructor destroy) {
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "func_new: `function` is NULL");
    struct func *func = func_alloc(0);
    if (!func) {
        destroy_data(data, destroy);
        return NULL;
    }
    func->callable = (struct callable){function, data};
    func->destroy = destroy;
    return handle_new(func);
}

tn_list *tn_func_call(tn_func *handle, tn_list *inputs) {
    struct func *func = object_retain(handle_use(handle, KIND_FUNC, "func_call"));
    tn_list *outputs = func && handle_use(inputs, KIND_LIST, "func_call") ? run_callable(func->callable, inputs) : NULL;
    object_release(func);
    return outputs;
}
