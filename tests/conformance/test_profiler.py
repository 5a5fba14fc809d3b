"""Python's json reads the profiler's traces, whose ops and shapes are those of PyTorch's."""

import json

import pytest
import torch
import torch.nn.functional as F
from libtensor import from_torch, lib, scope, tn

INPUTS, WEIGHT, TARGETS = torch.ones(8, 3), torch.ones(5, 3, requires_grad=True), torch.zeros(8, dtype=torch.int64)


def slices(path):
    events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    return sorted((event for event in events if event["ph"] == "X"), key=lambda event: event["ts"])


def our_step(name, path):
    with scope():
        inputs, weight, targets = map(from_torch, (INPUTS, WEIGHT, TARGETS))
        profiler = tn.profiler_start(None)
        with scope():
            tn.record_function(name)
            tn.backward(tn.cross_entropy(tn.relu(tn.linear(inputs, weight, None)), targets, lib.TN_REDUCE_MEAN))
        tn.profiler_stop(profiler)
        tn.profiler_export_chrome_trace(profiler, str(path))
    return slices(path)


def outermost_ops(events, count):
    """The first ops that lie in no other, with the shapes of their tensors."""
    found, end = [], 0
    for event in events:
        if event["cat"] == "cpu_op" and event["ts"] >= end and len(found) < count:
            end = event["ts"] + event["dur"]
            found.append((event["name"].removeprefix("aten::"), [dims for dims in event["args"]["Input Dims"] if dims]))
    return found


def test_a_trace_lists_the_ops_of_a_step(tmp_path):
    with torch.profiler.profile(record_shapes=True) as profiler:
        F.cross_entropy(torch.relu(F.linear(INPUTS, WEIGHT)), TARGETS)
    profiler.export_chrome_trace(str(tmp_path / "theirs.json"))
    step, *events = our_step("step", tmp_path / "ours.json")
    assert outermost_ops(events, 3) == outermost_ops(slices(tmp_path / "theirs.json"), 3)
    assert [name for name, _ in outermost_ops(events, 3)] == ["linear", "relu", "cross_entropy_loss"]
    assert [event["name"] for event in events if event["cat"] == "backward"] == [
        "cross_entropy_loss backward (_cross_entropy)",
        "relu backward",
        "linear backward (_matmul)",
    ]
    assert all(step["ts"] <= event["ts"] < step["ts"] + step["dur"] for event in events)


@pytest.mark.parametrize(
    "name",
    [
        '"quoted" \\ ]}',
        "line\nbreak\t\x01\x7f",
        "é 漢 \u2028 🔥",
        "%s %n </script>",
        b"caf\xe9 \xff",
        bytes(range(1, 256)),
    ],
)
def test_a_range_may_have_any_name(name, tmp_path):
    step = our_step(name, tmp_path / "trace.json")[0]
    assert step["cat"] == "user_annotation"
    assert step["name"] == (name if isinstance(name, str) else name.decode(errors="replace"))
