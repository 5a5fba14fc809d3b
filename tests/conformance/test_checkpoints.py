"""A checkpoint is what docs/checkpoints.md says, as the safetensors package reads it."""

import struct
import zlib

import torch
from libtensor import ffi, list_from_torch, scope, tn
from safetensors import safe_open


def checksum(entries):
    total = 0
    for name, tensor in entries.items():
        head = f"{name}\0{tensor.dtype.name}\0".encode() + struct.pack(f"<{tensor.ndim}q", *tensor.shape)
        total += zlib.crc32(head + tensor.tobytes())
    return f"{total % 2**32:08x}"


def test_format(tmp_path):
    path = str(tmp_path / "run.safetensors")
    extra = {"turned": torch.arange(6.0).reshape(2, 3).t(), "empty": torch.zeros(0, 3, dtype=torch.bool)}
    with scope():
        run = ffi.new("tn_training_state *", {"size": ffi.sizeof("tn_training_state"), "step": 12})
        run.model = tn.nn_linear(3, 2, True)
        run.optimizer = tn.sgd(tn.module_parameters(run.model), None)
        run.extra = list_from_torch(extra)
        tn.seed(2**64 - 1)
        tn.save_training_state(run, path)
    with safe_open(path, "numpy") as file:
        metadata, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    expected = {"libtensor.training_state": "1"}
    kinds = {"step": "tensors", "random": "generator", "model": "module", "optimizer": "optimizer", "extra": "tensors"}
    for part, kind in kinds.items():
        entries = {name.partition(".")[2]: each for name, each in tensors.items() if name.startswith(f"{part}.")}
        expected |= {f"{part}.kind": kind, f"{part}.checksum": checksum(entries)}
    assert metadata == expected
    assert [tensors[name] for name in ("step.count", "random.seed", "random.offset")] == [12, -1, 0]
    assert tensors["extra.turned"].tolist() == extra["turned"].tolist()
