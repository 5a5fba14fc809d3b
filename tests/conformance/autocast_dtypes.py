"""Compares result dtypes under autocast with PyTorch's, for every op that its operator database reaches.

    autocast_dtypes.py cpu|cuda

It prints, as JSON, the ops that agree and those that differ. For CUDA, PyTorch's side runs on fake tensors, which need
no GPU, and libtensor's on the plug-in that TN_CUDA_PLUGIN names.
"""

import collections
import contextlib
import functools
import itertools
import json
import re
import sys
import types
import unittest
import warnings

import bridge
import torch
from libtensor import ffi, from_torch, lib, scope, tn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES_FOR_EACH_OP = 3
LARGEST_SAMPLE = 3000
OUT_OF_SCOPE = re.compile(r"sparse|resize|linalg\.(?!vec|cross)|fft|special|signal|masked\.|jiterator")


class Recorder(TorchDispatchMode):
    """Under inference mode it sees each call before PyTorch decomposes it."""

    def __init__(self):
        super().__init__()
        self.calls = collections.defaultdict(list)

    def __torch_dispatch__(self, overload, _types, args=(), kwargs=None):
        inputs = (args, kwargs or {})
        small = all(leaf.numel() < LARGEST_SAMPLE for leaf in tensors_of(inputs))
        if small and len(self.calls[overload]) < SAMPLES_FOR_EACH_OP:
            self.calls[overload].append(tree_map_only(torch.Tensor, torch.clone, inputs))
        return overload(*args, **inputs[1])


def tensors_of(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def sample_calls():
    # The database imports expecttest for a base class that is never used here.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    from torch.testing._internal.common_methods_invocations import op_db

    recorder = Recorder()
    for entry in op_db:
        if OUT_OF_SCOPE.search(entry.name) or torch.float32 not in entry.supported_dtypes("cpu"):
            continue
        for sample in itertools.islice(entry.sample_inputs("cpu", torch.float32), 0, 12, 4):
            with contextlib.suppress(RuntimeError), torch.inference_mode(), recorder:
                entry(sample.input, *sample.args, **sample.kwargs)
    return recorder.calls


def lowered(inputs, dtype, count):
    """Copies, of which the first `count` float32 ones are converted."""
    position = itertools.count()
    return tree_map_only(
        torch.Tensor,
        lambda tensor: tensor.to(dtype) if tensor.dtype == torch.float32 and next(position) < count else tensor.clone(),
        inputs,
    )


def on_cpu(overload, inputs):
    with torch.autocast("cpu"):
        return overload(*inputs[0], **inputs[1])


def on_fake_gpu(overload, inputs):
    """Fake kernels treat mixed dtypes unlike real ones, so the CPU answers for the ops that autocast cannot reach."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    if not has_kernel("AutocastCUDA"):
        real = overload(*tree_map_only(torch.Tensor, torch.clone, inputs[0]), **inputs[1])
        if not has_kernel("CompositeImplicitAutograd"):
            return real
    with FakeTensorMode():
        args, kwargs = tree_map_only(torch.Tensor, lambda t: torch.empty(t.shape, dtype=t.dtype, device="cuda"), inputs)
        torch.set_autocast_enabled("cuda", True)
        try:
            return overload(*args, **kwargs)
        finally:
            torch.set_autocast_enabled("cuda", False)


def our_dtype(overload, inputs, device):
    def moved(tensor):
        return bridge.Handle(int(ffi.cast("uintptr_t", tn.to_device(from_torch(tensor), device))))

    with scope():
        args, kwargs = tree_map_only(torch.Tensor, moved, inputs)
        tn.autocast(device.type, lib.TN_DTYPE_AUTO)
        return bridge.DTYPES[bridge.tensor_dtype(bridge.run(bridge.signature_of(overload), args, kwargs)[0])]


def difference(overload, inputs, device):
    """Text if the first results differ, "" if they agree, and None if either side lacks this call."""
    try:
        expected = tensors_of((on_cpu if device.type == lib.TN_DEVICE_CPU else on_fake_gpu)(overload, inputs))
    except Exception:
        return None
    if not expected or expected[0].dtype not in bridge.DTYPES:
        return None
    try:
        actual = our_dtype(overload, inputs, device)
    except NotImplementedError:
        return None
    except RuntimeError as error:
        actual = error
    return "" if actual == expected[0].dtype else f"{actual}, not {expected[0].dtype}"


def main(device_name):
    warnings.simplefilter("ignore")
    device, low = tn.device_parse(device_name), torch.get_autocast_dtype(device_name)
    compared, differing = set(), {}
    for overload, samples in sample_calls().items():
        for inputs, count in itertools.product(samples, (0, 1, sys.maxsize)):
            found = difference(overload, lowered(inputs, low, count), device)
            name = overload.overloadpacket.__name__
            if found is not None:
                compared.add(name)
            if found:
                differing[name] = found
    print(json.dumps({"agreeing": sorted(compared - set(differing)), "differing": differing}))


if __name__ == "__main__":
    main(sys.argv[1])
