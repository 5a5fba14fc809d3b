"""The C API for the conformance tests, read from the public headers by cffi, with conversions to and from PyTorch.

`tn.nn_linear(3, 4, True)` calls tn_nn_linear, and raises any error that it leaves pending. `lib` has the constants.
TN_LIBRARY names the library, if it is not build/lib/libtensor.so.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import cffi
import pycparser
import torch
from pycparser import c_ast, c_generator

ROOT = Path(__file__).parents[2]
LIBRARY = os.environ.get("TN_LIBRARY", str(ROOT / "build/lib/libtensor.so"))
DTYPE_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES = [None, *(getattr(torch, name) for name in DTYPE_NAMES.split())]
NONE = -(2**63)


def declarations():
    """The project's own declarations, without the system's headers and without inline functions."""
    command = ["cc", "-E", "-std=c99", "-D__attribute__(x)=", f"-I{ROOT / 'include'}", "-"]
    source = "#include <tensor.h>\n#include <tensor/op.h>\n"
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    lines, ours = [], False
    for line in text.splitlines():
        if line.startswith("# "):
            ours = str(ROOT) in line
        elif ours:
            lines.append(line)
    known = ["size_t", "FILE", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))]
    tree = pycparser.CParser().parse("".join(f"typedef int {name};" for name in known) + "\n".join(lines))
    kept = [node for node in tree.ext[len(known) :] if not isinstance(node, c_ast.FuncDef)]
    return c_generator.CGenerator().visit(c_ast.FileAST(kept))


ffi = cffi.FFI()
ffi.cdef(declarations())
lib = ffi.dlopen(LIBRARY)


class Checked:
    """The functions without their prefix. They take None for NULL, and str for text."""

    def __getattr__(self, name):
        function = getattr(lib, f"tn_{name}")

        def call(*args):
            result = function(*(ffi.NULL if a is None else a.encode() if isinstance(a, str) else a for a in args))
            if lib.tn_error_code():
                message = ffi.string(lib.tn_error()).decode(errors="replace")
                lib.tn_error_clear()
                raise RuntimeError(message)
            return result

        return call


tn = Checked()


@contextlib.contextmanager
def scope():
    opened = tn.scope_begin()
    try:
        yield
    finally:
        tn.scope_end(opened)


def dims(*values):
    return {"count": len(values), "at": list(values)}


def options(kind, /, **changes):
    """A tn_KIND_options with its defaults, and these changes."""
    made = ffi.new(f"tn_{kind}_options *")
    getattr(tn, f"{kind}_options_init")(made, ffi.sizeof(made[0]))
    for name, value in changes.items():
        setattr(made, name, value)
    return made


def from_torch(tensor):
    """A copy on the CPU, which requires a gradient if `tensor` does."""
    dense = tensor.detach().resolve_conj().contiguous()
    made = tn.from_data(ffi.cast("void *", dense.data_ptr()), dims(*dense.shape), DTYPES.index(dense.dtype), [0, 0])
    if tensor.requires_grad:
        tn.requires_grad_(made, True)
    return made


def to_torch(handle):
    if handle == ffi.NULL:
        return None
    shape, dtype = tn.shape(handle), tn.tensor_dtype(handle)
    made = torch.empty(list(shape.at[0 : shape.count]), dtype=DTYPES[dtype])
    tn.read(handle, dtype, ffi.cast("void *", made.data_ptr()), made.numel())
    return made


def list_from_torch(tensors):
    """A named list from a dict, or a plain one from a sequence."""
    made = tn.list_new()
    for name, tensor in tensors.items() if isinstance(tensors, dict) else ((None, each) for each in tensors):
        item = None if tensor is None else from_torch(tensor)
        if name is None:
            tn.list_append(made, item)
        else:
            tn.list_append_named(made, name, item)
    return made


def list_to_torch(handle):
    return [to_torch(tn.list_get(handle, i)) for i in range(tn.list_size(handle))]


def dict_to_torch(handle):
    return {ffi.string(tn.list_name(handle, i)).decode(): item for i, item in enumerate(list_to_torch(handle))}
