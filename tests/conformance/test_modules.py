"""Holds the module system and the init functions to torch.nn: names, order, loads, hooks, moves and distributions."""

import copy
import math
import re

import pytest
import torch
from libtensor import DTYPES, dict_to_torch, ffi, from_torch, lib, list_from_torch, list_to_torch, options, scope, tn
from libtensor import to_torch as read
from torch import nn
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def seeded_scope():
    torch.manual_seed(0)
    tn.seed(0)
    with scope():
        yield


def text(pointer):
    return ffi.string(pointer).decode()


def names(handle):
    return [text(tn.list_name(handle, i)) for i in range(tn.list_size(handle))]


# ---- One tree in both libraries ----

CONTAINERS = {
    nn.Sequential: "nn_sequential",
    nn.ModuleList: "nn_module_list",
    nn.ModuleDict: "nn_module_dict",
    nn.ParameterList: "nn_parameter_list",
    nn.ParameterDict: "nn_parameter_dict",
}


class Gate(nn.Module):
    """A user's module, with a member of every kind."""

    def __init__(self, body):
        super().__init__()
        self.body = body
        self.register_buffer("shift", torch.randn(3))
        self.register_buffer("scratch", torch.randn(3), persistent=False)
        self.register_buffer("count", torch.tensor(7))
        self.register_parameter("unused", None)
        self.gain = nn.Parameter(torch.randn(3))

    def forward(self, x):
        return self.body(x) * self.gain + self.shift


@ffi.callback("tn_forward_function")
def gate_forward(self, x, _):
    scaled = tn.mul(tn.forward(tn.module_get_submodule(self, "body"), x), tn.module_get_parameter(self, "gain"))
    return tn.add(scaled, tn.module_get_buffer(self, "shift"))


def bare_twin(module):
    if isinstance(module, nn.Linear):
        return tn.nn_linear(module.in_features, module.out_features, module.bias is not None)
    if isinstance(module, Gate):
        return tn.module_new("Gate", gate_forward, None, None)
    return tn.nn_tanh() if isinstance(module, nn.Tanh) else getattr(tn, CONTAINERS[type(module)])()


def twin(module, made=None):
    """Our module with the same members, ties and values."""
    made = {} if made is None else made

    def tensor_twin(tensor):
        return None if tensor is None else made.setdefault(id(tensor), from_torch(tensor))

    if id(module) not in made:
        ours = made[id(module)] = bare_twin(module)
        for name, child in module._modules.items():
            tn.module_add_module(ours, name, twin(child, made))
        for name, buffer in module._buffers.items():
            persistent = name not in module._non_persistent_buffers_set
            tn.module_register_buffer_with(ours, name, tensor_twin(buffer), persistent)
        for name, parameter in module._parameters.items():
            tn.module_register_parameter(ours, name, tensor_twin(parameter))
    return made[id(module)]


def network():
    """It runs one layer twice, and ties the weights of two others."""
    shared, first, last = nn.Linear(3, 3), nn.Linear(3, 3, bias=False), nn.Linear(3, 3)
    last.weight = first.weight
    return nn.Sequential(first, Gate(nn.Sequential(shared, nn.Tanh())), shared, last)


def collection():
    return nn.ModuleDict(
        {
            "network": network(),
            "blocks": nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2), nn.Tanh(), Gate(nn.Tanh())]),
            "scales": nn.ParameterList([torch.randn(2), torch.randn(1, 4)]),
            "tables": nn.ParameterDict([("second", torch.randn(2, 3, 4, 5)), ("first", torch.randn(()))]),
        }
    )


def assert_same_entries(handle, expected):
    expected = dict(expected)
    assert names(handle) == list(expected)
    assert_close(dict_to_torch(handle), expected, rtol=0, atol=0)


def assert_same_gradients(ours, theirs):
    for name, parameter in theirs.named_parameters():
        assert_close(read(tn.grad(tn.module_get_parameter(ours, name))), parameter.grad)


def visited(walk, module):
    found = []
    walk(module, ffi.callback("tn_module_visitor", lambda _, path, __: found.append(text(path))), None)
    return found


def test_members_have_the_same_names_and_order():
    theirs = collection()
    ours = twin(theirs)
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())
    assert_same_entries(tn.module_parameters(ours), theirs.named_parameters())
    assert_same_entries(tn.module_buffers(ours), theirs.named_buffers())
    gate = tn.module_get_submodule(ours, "network.1")
    assert_same_entries(tn.module_own_parameters(gate), theirs["network"][1].named_parameters(recurse=False))
    assert tn.module_parameter_count(ours, False) == sum(each.numel() for each in theirs.parameters())


def test_walks_have_the_same_order():
    theirs = collection()
    ours, paths, applied = twin(theirs), {module: path for path, module in theirs.named_modules()}, []
    theirs.apply(lambda module: applied.append(paths[module]))
    assert visited(tn.module_visit, ours) == list(paths.values())
    # PyTorch comes to a shared module again under each parent.
    assert visited(tn.module_apply, ours) == list(dict.fromkeys(applied))


def test_tied_weights_get_the_same_gradients():
    theirs, x = network(), torch.randn(4, 3)
    ours = twin(theirs)
    output, expected = tn.forward(ours, from_torch(x)), theirs(x)
    assert_close(read(output), expected)
    tn.backward(tn.sum(output))
    expected.sum().backward()
    assert_same_gradients(ours, theirs)


def test_lists_renumber_alike():
    theirs = nn.ModuleList(nn.Linear(1, width) for width in range(1, 5))
    ours = twin(theirs)
    for index in (0, 2, 6):
        layer = nn.Linear(2, index + 1)
        theirs.insert(index, layer)
        tn.module_insert(ours, index, twin(layer))
    for index in (3, 0, 4):
        del theirs[index]
        tn.module_remove(ours, str(index))
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())


def test_the_summary_is_pytorchs_with_counts():
    theirs = collection()
    del theirs["scales"], theirs["tables"]  # PyTorch describes those by Python's types
    buffer = ffi.new("char[]", 4096)
    tn.module_format(twin(theirs), buffer, len(buffer))
    assert re.sub(r"  # .*", "", text(buffer)) == repr(theirs)


def test_a_clone_is_a_deep_copy():
    theirs = collection()
    ours = twin(theirs)
    clone, expected = tn.module_clone(ours), copy.deepcopy(theirs)
    tn.module_load_state_dict(ours, list_from_torch(collection().state_dict()))
    assert_same_entries(tn.module_state_dict(clone), expected.state_dict())
    assert_same_entries(tn.module_parameters(clone), expected.named_parameters())


# ---- Loads and moves ----


def load(module, state, **changes):
    lists = [ffi.new("tn_list **") for _ in range(3)]
    tn.module_load_state_dict_with(module, list_from_torch(state), options("load_state_dict", **changes), *lists)
    return [names(each[0]) for each in lists]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_load_converts_and_gives_a_tie_its_last_value(dtype):
    theirs, state = collection(), collection().to(dtype).state_dict()
    state["network.3.weight"] = torch.randn(3, 3, dtype=dtype)
    ours = twin(theirs)
    theirs.load_state_dict(state)
    assert load(ours, state) == [[], [], []]
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())


def test_a_lenient_load_reports_the_same_entries():
    theirs, state = collection(), collection().state_dict()
    del state["blocks.1.bias"], state["network.1.shift"]
    state.update({"blocks.9.weight": torch.ones(1), "network.1.scratch": torch.ones(3), "extra": torch.ones(2)})
    ours, expected = twin(theirs), theirs.load_state_dict(state, strict=False)
    missing, unexpected, _ = load(ours, state, strict=False)
    assert missing == expected.missing_keys
    assert sorted(unexpected) == sorted(expected.unexpected_keys)
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())


def test_a_failed_load_names_the_same_entries_and_changes_nothing():
    theirs, state = collection(), collection().state_dict()
    del state["blocks.1.bias"]
    state.update({"extra": torch.ones(2), "scales.0": torch.ones(3)})
    ours = twin(theirs)
    with pytest.raises(RuntimeError) as error:
        load(ours, state)
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())
    with pytest.raises(RuntimeError) as expected:
        theirs.load_state_dict(state)
    assert re.findall(r'"(.*?)"', str(error.value)) == ["blocks.1.bias", "extra", "scales.0"]
    assert all(name in str(expected.value) for name in ("blocks.1.bias", "extra", "scales.0"))


def test_assigning_fills_a_module_on_the_meta_device():
    theirs, state = collection(), collection().double().state_dict()
    ours = twin(theirs)
    tn.module_to_device(ours, tn.meta())
    load(ours, state, assign=True)
    theirs.to("meta").load_state_dict(state, assign=True)
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_move_converts_the_same_tensors_and_their_gradients(dtype):
    theirs = collection()
    ours = twin(theirs)
    for name, parameter in theirs.named_parameters():
        parameter.grad = torch.randn_like(parameter)
        tn.set_grad(tn.module_get_parameter(ours, name), from_torch(parameter.grad))
    theirs.to(dtype=dtype, memory_format=torch.channels_last)
    tn.module_to(ours, tn.cpu(), DTYPES.index(dtype), lib.TN_CHANNELS_LAST)
    assert_same_entries(tn.module_state_dict(ours), theirs.state_dict())
    assert_same_entries(tn.module_buffers(ours), theirs.named_buffers())
    assert_same_gradients(ours, theirs)
    for name, parameter in theirs.named_parameters():
        strides = tn.strides(tn.module_get_parameter(ours, name))
        assert tuple(strides.at[0 : strides.count]) == parameter.stride()


def test_a_real_dtype_leaves_complex_tensors_as_double_does():
    theirs = Gate(nn.Tanh())
    theirs.register_buffer("rotations", torch.randn(4, dtype=torch.complex64))
    ours = twin(theirs)
    tn.module_to_dtype(ours, lib.TN_FLOAT64)
    assert_same_entries(tn.module_state_dict(ours), theirs.double().state_dict())


# ---- Hooks ----

# Each kind's factor, and which of its lists it may replace.
HOOKS = {"forward_pre": (2, 0), "forward": (3, 1), "full_backward_pre": (5, 0), "full_backward": (7, 0)}


def their_hook(kind, path, calls):
    factor, replaced = HOOKS[kind]

    def hook(_, *lists):
        lists = [list(each) if isinstance(each, tuple) else [each] for each in lists]
        calls.append((f"{kind} {path}", lists))
        scaled = tuple(None if each is None else each * factor for each in lists[replaced])
        return scaled[0] if kind == "forward" else scaled

    return hook


def our_hook(kind, path, calls):
    factor, replaced = HOOKS[kind]

    def hook(_, *arguments):
        lists = arguments[:-1]
        calls.append((f"{kind} {path}", [list_to_torch(each) for each in lists]))
        item = tn.list_get(lists[replaced], 0)
        if item:
            tn.list_set(lists[replaced], 0, tn.mul(item, tn.int(factor)))
        return lists[replaced]

    return ffi.callback("tn_module_pre_hook" if kind.endswith("pre") else "tn_module_hook", hook)


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("input_requires_grad", [True, False])
def test_hooks_run_in_the_same_order_and_see_and_replace_the_same_values(input_requires_grad):
    theirs, x = network().double(), torch.randn(4, 3, dtype=torch.float64, requires_grad=input_requires_grad)
    ours, our_x, calls, expected, alive = twin(theirs), from_torch(x), [], [], []
    for path in ("1", "1.body.1", "2", "3") if input_requires_grad else ("0", "2"):
        for kind in HOOKS:
            getattr(theirs.get_submodule(path), f"register_{kind}_hook")(their_hook(kind, path, expected))
            alive.append(our_hook(kind, path, calls))
            getattr(tn, f"module_register_{kind}_hook")(tn.module_get_submodule(ours, path), alive[-1], None, None)
    tn.backward(tn.sum(tn.forward(ours, our_x)))
    theirs(x).sum().backward()
    assert [name for name, _ in calls] == [name for name, _ in expected]
    assert_close([lists for _, lists in calls], [lists for _, lists in expected])
    assert_close(read(tn.grad(our_x)), x.grad)
    assert_same_gradients(ours, theirs)


# ---- Init ----

NONLINEARITIES = ["linear", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]


def constant(prefix, name):
    return getattr(lib, f"TN_{prefix}{name.upper()}")


def filled(name, shape, *arguments):
    tensor = from_torch(torch.full(shape, math.nan, dtype=torch.float64, requires_grad=True))
    getattr(tn, f"init_{name}_")(tensor, *arguments)
    return read(tensor)


def their_filled(name, shape, *arguments):
    return getattr(nn.init, f"{name}_")(torch.empty(shape, dtype=torch.float64), *arguments)


def assert_same_distribution(first, second):
    """Kolmogorov and Smirnov's test for two samples of one size, at a level of one in a million."""
    first, second = first.flatten().sort().values, second.flatten().sort().values
    points = torch.cat([first, second])
    gap = (torch.searchsorted(first, points, right=True) - torch.searchsorted(second, points, right=True)).abs().max()
    assert gap / len(first) < math.sqrt(math.log(2e6) / len(first))


@pytest.mark.parametrize("name", NONLINEARITIES)
def test_gains(name):
    gain = tn.init_calculate_gain(constant("NONLINEARITY_", name), 0.2)
    assert gain == pytest.approx(nn.init.calculate_gain(name, 0.2), rel=1e-15)


@pytest.mark.parametrize(
    ("name", "shape", "arguments"),
    [
        ("constant", (2, 3), (0.3,)),
        ("zeros", (3,), ()),
        ("ones", (), ()),
        ("eye", (2, 5), ()),
        ("eye", (4, 3), ()),
        ("dirac", (6, 2, 4), (1,)),
        ("dirac", (6, 4, 3, 2), (2,)),
        ("dirac", (6, 1, 1, 2, 3), (3,)),
    ],
)
def test_fixed_values(name, shape, arguments):
    assert torch.equal(filled(name, shape, *arguments), their_filled(name, shape, *arguments))


WEIGHT = (200, 80, 3, 5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform", (-1, 3)),
        ("normal", (2, 0.5)),
        ("trunc_normal", (0, 0.02, -2, 2)),
        ("trunc_normal", (1, 2, 0, 1.5)),
        ("xavier_uniform", (1.5,)),
        ("xavier_normal", (0.5,)),
    ],
)
def test_draws(name, arguments):
    assert_same_distribution(filled(name, WEIGHT, *arguments, None), their_filled(name, WEIGHT, *arguments))


@pytest.mark.parametrize("name", ["kaiming_uniform", "kaiming_normal"])
@pytest.mark.parametrize("mode", ["fan_in", "fan_out"])
@pytest.mark.parametrize("nonlinearity", ["tanh", "leaky_relu"])
def test_kaiming_draws(name, mode, nonlinearity):
    ours = filled(name, WEIGHT, 0.7, constant("", mode), constant("NONLINEARITY_", nonlinearity), None)
    assert_same_distribution(ours, their_filled(name, WEIGHT, 0.7, mode, nonlinearity))


def test_sparse_draws():
    ours, theirs = filled("sparse", (301, 400), 0.3, 0.1, None), their_filled("sparse", (301, 400), 0.3, 0.1)
    assert torch.equal((ours == 0).sum(0), (theirs == 0).sum(0))
    assert_same_distribution(ours, theirs)
