"""Exports a model once, and keeps the file and PyTorch's results in a cache. TN_EXPORT_CACHE names its folder.

A recipe is a function that gives a model, a list of inputs whose first is exported, and the dynamic shapes.
"""

import copy
import hashlib
import inspect
import os
from pathlib import Path

import safetensors.torch
import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree

CACHE = Path(os.environ.get("TN_EXPORT_CACHE", Path(__file__).parents[2] / "build-conformance/exports"))


class Picked(torch.nn.Module):
    """A transformers model with positional inputs and one output."""

    def __init__(self, model, inputs, output, **fixed):
        super().__init__()
        self.model, self.inputs, self.output, self.fixed = model, inputs, output, fixed

    def forward(self, *inputs):
        return self.model(**dict(zip(self.inputs, inputs, strict=True)), **self.fixed)[self.output]


def named_tensors(prefix, tree):
    leaves = [torch.as_tensor(leaf) for leaf in _pytree.tree_leaves(tree) if not isinstance(leaf, str | None)]
    return {f"{prefix}.{i:03}": leaf.detach().contiguous().clone() for i, leaf in enumerate(leaves)}


def export(recipe, folder, decompose):
    torch.manual_seed(0)
    model, cases, dynamic_shapes = recipe()
    program = torch.export.export(model, copy.deepcopy(cases[0]), dynamic_shapes=dynamic_shapes)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "default.pt2")
    if decompose:
        torch.export.save(program.run_decompositions(), folder / "decomposed.pt2")
    record = {}
    user_inputs = [spec for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]
    for i, inputs in enumerate(cases):
        leaves = zip(_pytree.tree_leaves(inputs), user_inputs, strict=True)
        tensors = [leaf for leaf, spec in leaves if not isinstance(spec.arg, ConstantArgument)]
        record |= named_tensors(f"{i}.inputs", tensors)
        record |= named_tensors(f"{i}.outputs", model(*inputs))
        record |= named_tensors(f"{i}.inputs_after", tensors)
    safetensors.torch.save_file(record, folder / "cases.safetensors")


def exported(recipe, *, decompose=True):
    """The folder of default.pt2, decomposed.pt2 and cases.safetensors, which has the inputs and outputs of each run."""
    version = hashlib.sha256((torch.__version__ + inspect.getsource(recipe)).encode()).hexdigest()[:8]
    folder = CACHE / f"{recipe.__name__}-{version}"
    if not (folder / "cases.safetensors").exists():
        export(recipe, folder, decompose)
    return folder
