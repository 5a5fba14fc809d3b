"""Lets PyTorch's operator tests call libtensor: call(overload, *args, **kwargs) takes any torch.ops.aten overload.

libtensor computes every value and gradient, and PyTorch only holds the buffers. TN_LIBRARY names the library, if it is
not build/lib/libtensor.so.
"""

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import torch

DTYPE_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES = [None, *(getattr(torch, name) for name in DTYPE_NAMES.split())]
FORMATS = [torch.preserve_format, torch.contiguous_format, torch.channels_last, torch.channels_last_3d]
NONE, BOOL, INT, FLOAT, TENSOR, LIST, DIMS, STRING, DEVICE, GENERATOR, FLOATS = range(1, 12)
ERROR_NOT_FOUND = 9
# libtensor's schemas are ATen's without these.
LEFT_OUT = {"layout", "pin_memory"}


class Dims(ctypes.Structure):
    _fields_ = [("count", c_int64), ("at", c_int64 * 16)]

    def __init__(self, values=()):
        super().__init__(len(values), (c_int64 * 16)(*values))

    def values(self):
        return self.at[: self.count]


class Floats(ctypes.Structure):
    _fields_ = [("count", c_int64), ("at", c_double * 16)]

    def __init__(self, values):
        super().__init__(len(values), (c_double * 16)(*values))


class Content(ctypes.Union):
    _fields_ = [
        ("integer", c_int64),
        ("real", c_double),
        ("handle", c_void_p),
        ("dims", POINTER(Dims)),
        ("floats", POINTER(Floats)),
        ("string", c_char_p),
    ]


class Value(ctypes.Structure):
    _anonymous_ = ("content",)
    _fields_ = [("kind", c_int), ("content", Content)]


class BackwardOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("retain_graph", c_bool),
        ("create_graph", c_bool),
        ("allow_unused", c_bool),
        ("reserved", ctypes.c_uint8 * 5),
    ]


library = ctypes.CDLL(os.environ.get("TN_LIBRARY", str(Path(__file__).parents[2] / "build/lib/libtensor.so")))
library.tn_error.restype = c_char_p


def function(name, result, *parameters):
    """A function of the library, which raises any error that it leaves pending."""

    def check(value, _function, _args):
        code = library.tn_error_code()
        if not code:
            return value
        message = library.tn_error().decode()
        library.tn_error_clear()
        raise (NotImplementedError if code == ERROR_NOT_FOUND else RuntimeError)(message)

    found = library[f"tn_{name}"]
    found.restype, found.argtypes, found.errcheck = result, parameters, check
    return found


scope_begin = function("scope_begin", c_int64)
scope_end = function("scope_end", c_int, c_int64)
keep = function("keep", c_void_p, c_void_p)
ref = function("ref", c_void_p, c_void_p)
free = function("free", c_int, c_void_p)
from_buffer = function("from_buffer", c_void_p, c_void_p, Dims, c_int, c_int64, c_void_p, c_void_p)
as_strided = function("as_strided", c_void_p, c_void_p, Dims, Dims, c_int64)
complex_number = function("complex_number", c_void_p, c_double, c_double)
shape = function("shape", Dims, c_void_p)
strides = function("strides", Dims, c_void_p)
tensor_dtype = function("tensor_dtype", c_int, c_void_p)
data_ptr = function("data_ptr", c_void_p, c_void_p)
requires_grad = function("requires_grad", c_bool, c_void_p)
requires_grad_ = function("requires_grad_", c_int, c_void_p, c_bool)
list_from = function("list_from", c_void_p, POINTER(c_void_p), c_int64)
list_size = function("list_size", c_int64, c_void_p)
list_get = function("list_get", c_void_p, c_void_p, c_int64)
call_by_name = function("call_by_name", c_int, c_char_p, POINTER(Value), c_int, POINTER(Value), c_int)
autograd_grad = function("autograd_grad", c_void_p, c_void_p, c_void_p, c_void_p, POINTER(BackwardOptions))


def to_list(handles):
    return list_from((c_void_p * len(handles))(*handles), len(handles))


def items_of(handle):
    return [list_get(handle, index) for index in range(list_size(handle))]


def kept_with(owner, handle):
    weakref.finalize(owner, free, keep(handle))
    return handle


def borrow(tensor):
    """The whole storage is borrowed, since as_strided may reach any of it."""
    storage = tensor.untyped_storage()
    elements = Dims([storage.nbytes() // tensor.element_size()])
    flat = from_buffer(storage.data_ptr(), elements, DTYPES.index(tensor.dtype), 0, None, None)
    return as_strided(flat, Dims(tensor.shape), Dims(tensor.stride()), tensor.storage_offset())


def lend(handle, sources):
    """A torch tensor over libtensor's memory. That may be one of `sources`, so they live as long as it does."""
    sizes, steps, dtype = shape(handle).values(), strides(handle).values(), DTYPES[tensor_dtype(handle)]
    if 0 in sizes:
        return torch.empty(sizes, dtype=dtype)
    span = 1 + sum((size - 1) * step for size, step in zip(sizes, steps, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(data_ptr(handle))
    memory.sources = sources
    kept_with(memory, handle)
    return torch.frombuffer(memory, dtype=dtype).as_strided(sizes, steps).detach()


class Handle(int):
    """A tensor among the arguments."""


def to_value(argument, holds_tensors):
    match argument:
        case None:
            return Value(NONE)
        case Handle():
            return Value(TENSOR, handle=argument)
        case bool() | int():
            return Value(BOOL if isinstance(argument, bool) else INT, integer=argument)
        case float():
            return Value(FLOAT, real=argument)
        case complex():
            return Value(TENSOR, handle=complex_number(argument.real, argument.imag))
        case str():
            return Value(STRING, string=argument.encode())
        case torch.dtype() | torch.memory_format() if argument in DTYPES + FORMATS:
            return Value(INT, integer=(DTYPES if argument in DTYPES else FORMATS).index(argument))
        case torch.device():
            return Value(DEVICE, integer=0)
        case list() | tuple() if holds_tensors:
            return Value(LIST, handle=to_list(argument))
        case list() | tuple() if all(isinstance(item, int) for item in argument):
            return Value(DIMS, dims=ctypes.pointer(Dims(argument)))
        case list() | tuple() if all(isinstance(item, int | float) for item in argument):
            return Value(FLOATS, floats=ctypes.pointer(Floats(argument)))
    raise NotImplementedError(f"libtensor has no {argument!r}")


def from_value(result):
    if result.kind == BOOL:
        return [bool(result.integer)]
    return [Handle(item) for item in (items_of(result.handle) if result.kind == LIST else [result.handle])]


class Signature:
    """What a call needs of an overload's schema, which is slow to read."""

    def __init__(self, schema):
        self.name = f"{schema.name}.{schema.overload_name or 'default'}".encode()
        self.names = [parameter.name for parameter in schema.arguments]
        self.holds_tensors = {p.name: "Tensor" in str(p.type) for p in schema.arguments if p.name not in LEFT_OUT}
        # Tensors that ATen returns beside a list come as the first items of that list.
        has_list = any(isinstance(result.type, torch.ListType) for result in schema.returns)
        self.result_count = 1 if has_list else len(schema.returns)


@functools.cache
def signature_of(overload):
    return Signature(overload._schema)


def run(signature, args, kwargs):
    """The results, with any list's items in its place."""
    given = dict(zip(signature.names, args, strict=False)) | kwargs
    values = [
        to_value(given[name], holds) if name in given else Value() for name, holds in signature.holds_tensors.items()
    ]
    results = (Value * signature.result_count)()
    call_by_name(signature.name, (Value * len(values))(*values), len(values), results, len(results))
    return [item for result in results for item in from_value(result)]


def with_tensors_mapped(function, value):
    """Goes through arguments in order, into lists and keywords."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {name: with_tensors_mapped(function, item) for name, item in value.items()}
    return [with_tensors_mapped(function, item) for item in value] if isinstance(value, list | tuple) else value


class Call(torch.autograd.Function):
    @staticmethod
    def forward(context, signature, arguments, *leaves):
        scope = scope_begin()
        try:
            handles = [Handle(borrow(leaf)) for leaf in leaves]
            context.inputs = {i: handles[i] for i, needed in enumerate(context.needs_input_grad[2:]) if needed}
            for handle in context.inputs.values():
                requires_grad_(kept_with(context, handle), True)
            unused = iter(handles)
            results = run(signature, *with_tensors_mapped(lambda _: next(unused), arguments))
            if not all(isinstance(result, Handle) for result in results):
                return tuple(results)
            context.leaves = leaves
            context.outputs = {
                i: kept_with(context, ref(result)) for i, result in enumerate(results) if requires_grad(result)
            }
            tensors = tuple(lend(result, leaves) for result in results)
            context.mark_non_differentiable(*(tensor for i, tensor in enumerate(tensors) if i not in context.outputs))
            return tensors
        finally:
            scope_end(scope)

    @staticmethod
    def backward(context, *grads):
        scope = scope_begin()
        try:
            options = BackwardOptions(ctypes.sizeof(BackwardOptions), retain_graph=True, allow_unused=True)
            weights = to_list([borrow(grads[i]) for i in context.outputs])
            found = autograd_grad(to_list(context.outputs.values()), to_list(context.inputs.values()), weights, options)
            by_leaf = {i: lend(grad, grads) for i, grad in zip(context.inputs, items_of(found), strict=True) if grad}
            return None, None, *(by_leaf.get(i) for i in range(len(context.leaves)))
        finally:
            scope_end(scope)


def call(overload, *args, **kwargs):
    leaves = []
    with_tensors_mapped(leaves.append, (args, kwargs))
    return Call.apply(signature_of(overload), (args, kwargs), *leaves)
