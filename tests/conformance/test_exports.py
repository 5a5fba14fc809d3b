"""Runs and trains the models that torch.export saves. The published ones are downloaded."""

import copy
import json
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import small_models
import torch
from exports import exported
from feature_models import FEATURES, guarded_sizes, model_of, other_inputs, related_sizes, values_decide_shapes
from libtensor import (
    LIBRARY,
    ROOT,
    dict_to_torch,
    ffi,
    from_torch,
    lib,
    list_from_torch,
    list_to_torch,
    options,
    scope,
    tn,
)
from published_models import PUBLISHED, resnet18
from safetensors.torch import load_file
from test_docs import compiled
from torch import nn
from torch.export.experimental import _export_forward_backward
from torch.nn import functional as F

TOOL = Path(LIBRARY).parents[1] / "bin/tensor-model"
FORMS = ["default", "decomposed"]


@pytest.fixture(autouse=True)
def in_scope():
    with scope():
        yield


def load(path):
    return tn.program_load(str(path))


def run(program, *inputs):
    return list_to_torch(tn.program_run(program, list_from_torch(inputs)))


def assert_near(actual, expected, tolerance):
    """Within this part of each output's scale."""
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        inexact = theirs.is_floating_point() or theirs.is_complex()
        scale = theirs.abs().nan_to_num(0, 0).max().item() if inexact and theirs.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale)


def cases_of(folder):
    record = load_file(folder / "cases.safetensors")
    for i in sorted({name.split(".")[0] for name in record}):
        parts = ("inputs", "outputs", "inputs_after")
        yield [[record[name] for name in sorted(record) if name.startswith(f"{i}.{part}.")] for part in parts]


def check_cases(folder, call, tolerance):
    for inputs, outputs, inputs_after in cases_of(folder):
        given = list_from_torch(inputs)
        assert_near(list_to_torch(call(given)), outputs, tolerance)
        assert_near(list_to_torch(given), inputs_after, tolerance)


def saved(program, folder, **more):
    torch.export.save(program, folder / "model.pt2", **more)
    return folder / "model.pt2"


# ---- Running ----


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("recipe", FEATURES + small_models.ARCHITECTURES)
def test_small_models_match(recipe, form, tmp_path):
    """As imported, and then as a package under a runner."""
    folder = exported(recipe)
    program = load(folder / f"{form}.pt2")
    tn.program_save(program, str(tmp_path / "package.zip"), None)
    check_cases(folder, lambda inputs: tn.program_run(program, inputs), 1e-4)
    runner = tn.runner_new(tn.program_optimize(load(tmp_path / "package.zip"), None), None)
    check_cases(folder, lambda inputs: tn.runner_run(runner, inputs), 1e-4)


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_published_models_match(recipe):
    folder = exported(recipe, decompose=False)
    program = load(folder / "default.pt2")
    tn.no_grad()
    check_cases(folder, lambda inputs: tn.program_run(program, inputs), 1e-3)
    runner = tn.runner_new(tn.program_optimize(program, None), None)
    check_cases(folder, lambda inputs: tn.runner_run(runner, inputs), 1e-3)


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_without_grad_matches(strict, tmp_path):
    """An encoder layer has a fused form for inference, which a strict export takes."""

    def forward(self, x, padding):
        causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
        encoded = self.second(self.first(x, src_key_padding_mask=padding), causal)
        return encoded, *self.attention(x, x, x, key_padding_mask=padding)

    layers = {
        "first": nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        "second": nn.TransformerEncoderLayer(8, 4, 16, activation="gelu", batch_first=True, norm_first=True),
        "attention": nn.MultiheadAttention(8, 2, batch_first=True),
    }
    model = small_models.shaken(model_of(forward, **layers))
    inputs = torch.randn(2, 5, 8), torch.arange(5) > torch.tensor([[4], [2]])
    with torch.no_grad():
        program = torch.export.export(model, inputs, strict=strict)
        assert ("_transformer_encoder_layer_fwd" in str(program.graph)) == strict
        assert_near(run(load(saved(program, tmp_path)), *inputs), model(*inputs), 1e-4)


def test_the_tool_runs_a_model(tmp_path):
    folder = exported(small_models.llama)
    inputs, outputs, _ = list(cases_of(folder))[1]
    for i, tensor in enumerate(inputs):
        np.save(tmp_path / f"{i}.npy", tensor.numpy())
    subprocess.run([TOOL, "run", folder / "default.pt2", "0.npy", "1.npy", "-o", "out.npy"], cwd=tmp_path, check=True)
    assert_near([torch.from_numpy(np.load(tmp_path / "out.npy"))], outputs, 1e-4)


def test_the_guides_program_classifies(tmp_path):
    folder = exported(resnet18, decompose=False)
    (images,), (logits,), _ = next(cases_of(folder))
    np.save(tmp_path / "images.npy", images.numpy())
    (tmp_path / "resnet18.pt2").symlink_to(folder / "default.pt2")
    source = (ROOT / "docs/deployment.md").read_text().split("```c\n")[1].split("```")[0]
    printed = subprocess.check_output(compiled(source, tmp_path / "classify"), cwd=tmp_path, text=True)
    assert printed == f"{logits.argmax(1)}\n"


def test_outputs_and_extra_files_keep_their_names(tmp_path):
    model, (inputs, _), _ = other_inputs()
    files = ffi.new("tn_list **")
    path = saved(torch.export.export(model, inputs), tmp_path, extra_files={"labels.txt": "cat\ndog"})
    program = tn.program_load_with(str(path), None, files)
    assert bytes(dict_to_torch(files[0])["labels.txt"].tolist()) == b"cat\ndog"
    given = list_from_torch({"named_z": inputs[5]["z"], "pair_1": inputs[0][1], "pair_0": inputs[0][0]})
    outputs = dict_to_torch(tn.program_run(program, given))
    assert list(outputs) == ["y", "z", "n"]
    torch.testing.assert_close(outputs["y"], model(*inputs)["y"])


@pytest.mark.parametrize(
    "recipe, inputs, message",
    [
        (related_sizes, (torch.ones(3, 2), torch.ones(9, 2)), r"must be 2n \+ 1"),
        (related_sizes, (torch.ones(9, 2), torch.ones(19, 2)), "from 1 to 8, but is 9"),
        (related_sizes, (torch.ones(3, 2).double(), torch.ones(7, 2)), "must be float32"),
        (guarded_sizes, (torch.ones(5, 3), torch.tensor(2)), "exported for inputs where .* % 3"),
        (values_decide_shapes, (torch.ones(6), torch.tensor(0)), "u0 >= 1"),
        (values_decide_shapes, (torch.ones(6) / 0, torch.tensor(2)), "x must be finite"),
    ],
)
def test_inputs_that_the_export_ruled_out_are_refused(recipe, inputs, message):
    with pytest.raises(RuntimeError, match=message):
        run(load(exported(recipe) / "default.pt2"), *inputs)


# ---- Training ----


def small_resnet():
    """It is exported in training mode, so its batch norms learn too."""
    model = small_models.timm.create_model("test_resnet", num_classes=5).train()
    return model, [(torch.randn(4, 3, 64, 64),)], None


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("recipe", [small_resnet, small_models.roberta, small_models.llama])
def test_fine_tuning_follows_pytorch(recipe, form):
    path = exported(recipe) / f"{form}.pt2"
    torch.manual_seed(0)
    model, (inputs, *_), _ = recipe()
    module = tn.program_module(load(path))
    ours = tn.sgd(tn.module_parameters(module), options("sgd", lr=0.02, momentum=0.9))
    theirs = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)
    logits = copy.deepcopy(model)(*inputs).flatten(0, -2)
    labels = torch.randint(logits.shape[1], logits.shape[:1])
    losses = []
    for _ in range(10):
        theirs.zero_grad()
        expected = F.cross_entropy(model(*inputs).flatten(0, -2), labels)
        expected.backward()
        theirs.step()
        tn.optimizer_zero_grad(ours)
        output = tn.list_get(tn.module_forward(module, list_from_torch(inputs)), 0)
        loss = tn.cross_entropy(tn.flatten(output, 0, -2), from_torch(labels), lib.TN_REDUCE_MEAN)
        tn.backward(loss)
        tn.optimizer_step(ours)
        losses.append((tn.item(loss), expected.item()))
    print(f"largest difference {max(abs(a - b) for a, b in losses):.1e}")
    assert [a for a, _ in losses] == pytest.approx([b for _, b in losses], abs=1e-3)
    assert losses[-1][0] < losses[0][0] - 0.01
    state = dict_to_torch(tn.module_state_dict(module))
    for name, tensor in model.state_dict().items():
        torch.testing.assert_close(state[name], tensor, rtol=1e-2, atol=1e-3)


def test_a_training_graph_gives_pytorchs_gradients(tmp_path):
    layers = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), nn.MaxPool2d(3, 1)),
        *(nn.AvgPool2d(2, 2, 1), nn.AdaptiveAvgPool2d(3), nn.Flatten(2), nn.Conv1d(2, 3, 2)),
        *(nn.Tanh(), nn.LayerNorm(8)),
    )
    model, x = model_of(lambda self, x: self.layers(x).sin().sum(), layers=layers), torch.randn(2, 2, 8, 8)
    program = load(saved(_export_forward_backward(torch.export.export(model, (x,))), tmp_path))
    loss = model(x)
    assert_near(run(program, x), [loss, *torch.autograd.grad(loss, list(model.parameters()))], 1e-3)


# ---- Coverage, and what is refused ----


def with_model_edited(source, path, edit):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith("models/model.json"):
                model = json.loads(data)
                edit(model)
                data = json.dumps(model)
            new.writestr(name, data)
    return path


def test_no_op_of_core_aten_is_missing(tmp_path):
    """A node with no arguments is refused for another reason, if its op is known."""
    names = {schema.name[6:] for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("aten::")}
    packets = [getattr(torch.ops.aten, name) for name in sorted(names) if not name.startswith("__")]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    core = [str(overload) for overload in overloads if torch.Tag.core in overload.tags]
    assert len(core) > 180
    missing = tn.list_new()
    for name in [*core, "aten.no_such_op.default"]:
        node = {"target": f"torch.ops.{name}", "inputs": [], "outputs": []}
        path = with_model_edited(
            exported(related_sizes) / "default.pt2",
            tmp_path / "edited.pt2",
            lambda model, node=node: model["graph_module"]["graph"]["nodes"].append(node),
        )
        lib.tn_program_load_with(bytes(path), options("program_load", missing_ops=missing), ffi.NULL)
        lib.tn_error_clear()
    assert list(dict_to_torch(missing)) == ["aten::no_such_op"]


def test_one_error_lists_the_missing_ops(tmp_path):
    @torch.library.custom_op("mine::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    twice.register_fake(torch.empty_like)
    model = model_of(lambda self, x: torch.hash_tensor(twice(twice(x))).float())
    with pytest.raises(RuntimeError, match=r"2 ops that this library lacks: aten::hash_tensor, mine::twice$"):
        load(saved(torch.export.export(model, (torch.ones(2),)), tmp_path))


def test_other_files_of_pytorch_are_told_apart(tmp_path):
    torch.save(nn.Linear(1, 1).state_dict(), tmp_path / "state.pt")
    with pytest.raises(RuntimeError, match="tn_load reads its tensors"):
        load(tmp_path / "state.pt")
    model = model_of(lambda self, x: x + self.small.float(), small=nn.Buffer(torch.ones(2).to(torch.float8_e5m2)))
    with pytest.raises(RuntimeError, match=r'"small": .* \(float8\)'):
        load(saved(torch.export.export(model, (torch.ones(2),)), tmp_path))


def test_a_file_that_is_cut_off_is_an_error():
    data = (exported(small_models.roberta) / "default.pt2").read_bytes()
    for size in [*range(1, len(data), 997), len(data) - 1]:
        with pytest.raises(RuntimeError, match="cut short"):
            tn.program_load_from_memory(ffi.from_buffer(data), size, None, None)
