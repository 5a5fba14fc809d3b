"""DLPack goes to PyTorch and NumPy and back without a copy."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
import torch
from libtensor import DTYPES, ffi, from_torch, scope, tn, to_torch


def python_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = python_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
capsule_pointer = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
rename_capsule = python_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)

NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
USED_NAMES = {versioned: b"used_" + name for versioned, name in NAMES.items()}
both_structs = pytest.mark.parametrize("versioned", [True, False])


@pytest.fixture(autouse=True)
def in_scope():
    with scope():
        yield


def address(pointer):
    return int(ffi.cast("uintptr_t", pointer))


def lend(handle, versioned):
    managed = (tn.to_dlpack if versioned else tn.to_dlpack_legacy)(handle, None)
    return torch.from_dlpack(new_capsule(address(managed), NAMES[versioned], None))


def borrow(array, versioned):
    capsule = array.__dlpack__(max_version=(1, 0) if versioned else None)
    pointer = ffi.cast("void *", capsule_pointer(capsule, NAMES[versioned]))
    rename_capsule(capsule, USED_NAMES[versioned])
    return (tn.from_dlpack if versioned else tn.from_dlpack_legacy)(pointer, None)


@both_structs
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_there_and_back_is_the_same_memory(versioned, dtype):
    values = torch.arange(24).reshape(4, 6).to(dtype)
    ours = tn.t(tn.slice(from_torch(values), 1, 1, 6, 2))
    theirs = lend(ours, versioned)
    assert theirs.dtype == dtype
    assert torch.equal(theirs, values[:, 1::2].t())
    back = borrow(theirs, versioned)
    assert address(tn.data_ptr(ours)) == theirs.data_ptr() == address(tn.data_ptr(back))
    assert torch.equal(to_torch(back), theirs)
    tn.zero_(back)
    assert not theirs.any()


@both_structs
@pytest.mark.parametrize("shape", [(), (0, 3), (1,)])
def test_small_shapes(versioned, shape):
    values = torch.ones(shape)
    assert torch.equal(lend(borrow(values, versioned), versioned), values)


@both_structs
def test_each_side_keeps_the_memory_alive_until_it_lets_go(versioned):
    before = tn.memory_allocated(tn.cpu())
    with scope():
        theirs = lend(from_torch(torch.ones(1000)), versioned)
    assert tn.memory_allocated(tn.cpu()) > before
    assert theirs.sum() == 1000
    del theirs
    gc.collect()
    assert tn.memory_allocated(tn.cpu()) == before

    array = np.ones(3)
    watch = weakref.ref(array)
    ours = borrow(array, versioned)
    del array
    assert watch() is not None
    tn.free(ours)
    assert watch() is None


def test_reversed_and_read_only_arrays_are_copied():
    array = np.arange(6.0).reshape(2, 3)
    assert to_torch(borrow(array[::-1, ::-2], True)).tolist() == [[5, 3], [2, 0]]
    array.flags.writeable = False
    ours = borrow(array, True)
    assert to_torch(ours).tolist() == array.tolist()
    assert address(tn.data_ptr(ours)) != array.ctypes.data


def test_another_dtype_is_named():
    with pytest.raises(RuntimeError, match="uint16"):
        borrow(torch.zeros(2, dtype=torch.uint16), True)
