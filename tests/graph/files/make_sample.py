"""Writes sample.pt2, a small export that uses much of the format. The C tests compute the same function."""

import io
import json
import zipfile
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim


class Sample(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2, bias=False)
        self.first.weight.data, self.first.bias.data = torch.tensor([[1.0, 2], [3, -4]]), torch.tensor([0.5, -1])
        self.second.weight = self.first.weight
        self.steps = nn.Buffer(torch.zeros(()))
        self.floor = torch.tensor([-torch.inf, -100])

    def forward(self, x, y):
        self.steps += 1
        with torch.no_grad():
            scale = self.first.weight.sum()
        with torch.autocast("cpu", torch.bfloat16):
            low = self.second(x)
        hidden = self.second(self.first(x).relu_()) * scale
        top, bottom = y.split([x.shape[0], x.shape[0]]) if y.shape[1] % 2 == 0 else (y, y)
        shift = torch.cat([top, -bottom], 1).view(x.shape[0], -1).sum(1, keepdim=True)
        return {"sum": hidden.maximum(self.floor) + shift + self.steps, "low": low}


def without_stack_traces(value):
    return {key: item for key, item in value.items() if key not in ("stack_trace", "torch_fn", "from_node")}


rows = Dim("rows", max=8)
shapes = {0: rows}, {0: 2 * rows, 1: Dim.AUTO}
program = torch.export.export(Sample(), (torch.ones(3, 2), torch.ones(6, 4)), dynamic_shapes=shapes)
whole = io.BytesIO()
torch.export.save(program, whole, extra_files={"labels.txt": "cat\ndog\n"})

with zipfile.ZipFile(whole) as old, zipfile.ZipFile(Path(__file__).with_name("sample.pt2"), "w") as new:
    for name in old.namelist():
        data = old.read(name)
        if name.endswith(".json"):
            data = json.dumps(json.loads(data, object_hook=without_stack_traces))
        if "sample_inputs" not in name:
            new.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
