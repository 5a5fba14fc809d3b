"""Every optimizer against PyTorch's, step by step, and gradient clipping."""

import pytest
import torch
from libtensor import dict_to_torch, ffi, from_torch, lib, list_from_torch, list_to_torch, options, scope, tn, to_torch

STEPS = 100
TOLERANCE = {"rtol": 1e-9, "atol": 1e-9}
SHAPES = [(), (67,), (5, 3), (2, 3, 4)]

# Options that PyTorch takes as a tuple, and the members that hold their parts.
TUPLES = {
    "betas": ("beta1", "beta2"),
    "etas": ("etaminus", "etaplus"),
    "step_sizes": ("step_size_min", "step_size_max"),
    "eps": ("eps1", "eps2"),
    "ns_coefficients": ("ns_a", "ns_b", "ns_c"),
}
ENUMS = {
    "strong_wolfe": lib.TN_LINE_SEARCH_STRONG_WOLFE,
    "original": lib.TN_MUON_ORIGINAL,
    "match_rms_adamw": lib.TN_MUON_MATCH_RMS_ADAMW,
}

ADAM = [
    {"lr": 0.05, "betas": (0.5, 0.6), "eps": 1e-3, "weight_decay": 0.1},
    {"lr": 0.02, "betas": (0.0, 0.9), "weight_decay": 0.05, "maximize": True},
]
DECOUPLED = {"lr": 0.05, "weight_decay": 0.2, "decoupled_weight_decay": True}
AMSGRAD = {"lr": 0.05, "betas": (0.8, 0.7), "amsgrad": True}
VARIED = {
    "SGD": [
        {"lr": 0.05, "momentum": 0.9},
        {"lr": 0.05, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.05},
        {"lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01},
        {"lr": 0.01, "dampening": 0.5, "weight_decay": 0.1, "maximize": True},
    ],
    "Adam": [*ADAM, DECOUPLED, AMSGRAD],
    "AdamW": [*ADAM, AMSGRAD],
    "Adamax": ADAM,
    "NAdam": [*ADAM, DECOUPLED, {"lr": 0.05, "momentum_decay": 0.1}],
    "RAdam": [*ADAM, DECOUPLED],
    "Adagrad": [
        {"lr": 0.1, "lr_decay": 0.05, "weight_decay": 0.1, "eps": 1e-3},
        {"initial_accumulator_value": 0.5, "maximize": True},
    ],
    "Adadelta": [{"lr": 2.0, "rho": 0.5, "eps": 1e-3, "weight_decay": 0.1}, {"rho": 1.0, "maximize": True}],
    "RMSprop": [
        {"alpha": 0.8, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.7},
        {"centered": True, "maximize": True},
        {"alpha": 0.9, "centered": True, "momentum": 0.5},
    ],
    "Rprop": [{"lr": 0.1, "etas": (0.3, 1.5), "step_sizes": (1e-3, 0.2)}, {"maximize": True, "step_sizes": (0, 0.05)}],
    "ASGD": [{"lr": 0.1, "lambd": 0.05, "alpha": 0.5, "t0": 20, "weight_decay": 0.1}, {"t0": 0.5, "maximize": True}],
    "Adafactor": [
        {"lr": 0.3, "beta2_decay": -0.5, "eps": (0.3, 0.9), "d": 1.05, "weight_decay": 0.1},
        {"eps": (1e-30, 1e-3), "d": 2.0, "maximize": True},
    ],
}
CASES = [(name, settings) for name, variants in VARIED.items() for settings in [{}, *variants]]


@pytest.fixture(autouse=True)
def float64_and_a_scope():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    with scope():
        yield
    torch.set_default_dtype(before)


def members(settings):
    flat = {}
    for name, value in settings.items():
        flat.update(zip(TUPLES[name], value, strict=True) if isinstance(value, tuple) else {name: value})
    return {name: ENUMS.get(value, value) for name, value in flat.items()}


class Pair:
    """One optimizer in each library, over equal parameters."""

    def __init__(self, name, settings, values):
        self.their_parameters = [value.clone().requires_grad_() for value in values]
        self.parameters = list_from_torch(self.their_parameters)
        self.theirs = getattr(torch.optim, name)(self.their_parameters, **settings)
        self.ours = getattr(tn, name.lower())(self.parameters, options(name.lower(), **members(settings)))

    def add_group(self, value, **settings):
        self.their_parameters.append(value.clone().requires_grad_())
        self.theirs.add_param_group({"params": self.their_parameters[-1:], **settings})
        added = list_from_torch(self.their_parameters[-1:])
        tn.list_extend(self.parameters, added)
        self.set_options(tn.optimizer_add_group(self.ours, added), **settings)

    def set_options(self, group, **settings):
        self.theirs.param_groups[group].update(settings)
        for name, value in members(settings).items():
            tn.optimizer_set_option(self.ours, group, name, value)

    def step(self, number):
        """Each side's gradient depends on its own parameters, and on shared noise. Now and then one is missing."""
        with scope():
            for i, theirs in enumerate(self.their_parameters):
                ours, noise = tn.list_get(self.parameters, i), torch.randn_like(theirs)
                missing = (number + i) % 7 == 1
                theirs.grad = None if missing else 0.5 * theirs.detach() + noise
                tn.set_grad(ours, None if missing else from_torch(0.5 * to_torch(ours) + noise))
        self.theirs.step()
        tn.optimizer_step(self.ours)

    def check_parameters(self):
        with scope():
            ours = list_to_torch(self.parameters)
        torch.testing.assert_close(ours, [each.detach() for each in self.their_parameters], **TOLERANCE)

    def check_state(self):
        theirs = {
            f"state.{index}.{name}": value
            for index, state in self.theirs.state_dict()["state"].items()
            for name, value in state.items()
        }
        ours = dict_to_torch(tn.optimizer_state_dict(self.ours))
        # Only our SGD counts steps.
        is_sgd = isinstance(self.theirs, torch.optim.SGD)
        ours = {k: v for k, v in ours.items() if k.startswith("state.") and not (is_sgd and k.endswith(".step"))}
        torch.testing.assert_close(ours, theirs, check_dtype=False, **TOLERANCE)


def follow(pair, before_step=lambda _: None):
    for number in range(STEPS):
        before_step(number)
        pair.step(number)
        pair.check_parameters()
    pair.check_state()


@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
def test_real_parameters(name, settings):
    follow(Pair(name, settings, [torch.randn(shape) for shape in SHAPES]))


@pytest.mark.parametrize(("name", "settings"), [case for case in CASES if case[0] != "Adafactor"], ids=str)
def test_complex_parameters(name, settings):
    follow(Pair(name, settings, [torch.randn(shape, dtype=torch.complex128) for shape in SHAPES[:3]]))


@pytest.mark.parametrize("name", VARIED)
def test_a_later_group_and_changing_options(name):
    pair = Pair(name, VARIED[name][0], [torch.randn(4, 3), torch.randn(5)])

    def change(number):
        if number == 10:
            pair.add_group(torch.randn(3, 2), lr=0.03, maximize=True)
        pair.set_options(0, lr=0.05 / (1 + number % 9))
        if "betas" in pair.theirs.defaults:
            pair.set_options(0, betas=(0.8 + 0.01 * (number % 10), 0.95))
        if "momentum" in pair.theirs.defaults:
            pair.set_options(0, momentum=0.2 * ((number + 1) % 5))

    follow(pair, change)


def test_sgd_gains_momentum_and_then_dampening():
    pair = Pair("SGD", {"lr": 0.05}, [torch.randn(5)])
    changes = {10: {"momentum": 0.9}, 20: {"dampening": 0.5}}
    follow(pair, lambda number: pair.set_options(0, **changes.get(number, {})))


@pytest.mark.parametrize("name", [*VARIED, "Muon", "LBFGS"])
def test_default_options(name):
    pair = Pair(name, {}, [torch.randn(2, 2)])
    modes = {"foreach", "fused", "capturable", "differentiable"} | (
        {"decoupled_weight_decay"} if name == "AdamW" else set()
    )
    for member, value in members({k: v for k, v in pair.theirs.defaults.items() if k not in modes}).items():
        expected = (float("nan") if member == "eps1" else 0) if value is None else float(value)
        assert tn.optimizer_get_option(pair.ours, 0, member) == pytest.approx(expected, rel=0, abs=0, nan_ok=True)


# ---- Muon ----

MUON = [
    {},
    {"lr": 0.02, "momentum": 0.5, "nesterov": False, "weight_decay": 0.0, "adjust_lr_fn": "match_rms_adamw"},
    {"lr": 0.02, "ns_coefficients": (2.0, -1.5, 0.5), "ns_steps": 8, "adjust_lr_fn": "original"},
    {"lr": 0.02, "ns_steps": 1, "eps": 100.0},
]


def travel(parameters, starts):
    return [each.detach() - start for each, start in zip(parameters, starts, strict=True)]


@pytest.mark.parametrize("settings", MUON, ids=str)
def test_muon_is_as_near_to_pytorch_as_bfloat16_allows(settings, monkeypatch):
    """The yardstick is how far PyTorch's own rounding takes it from the same steps in float64."""
    starts = [torch.randn(shape) for shape in [(24, 8), (8, 24), (16, 16), (1, 9)]]
    pair, exact = Pair("Muon", settings, starts), Pair("Muon", settings, starts)
    for number in range(STEPS):
        torch.manual_seed(number)
        pair.step(number)
        torch.manual_seed(number)
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
            exact.step(number)
    sides = [list_to_torch(pair.parameters), pair.their_parameters, exact.their_parameters]
    for ours, theirs, unrounded in zip(*(travel(side, starts) for side in sides), strict=True):
        assert (ours - theirs).norm() <= 2 * (theirs - unrounded).norm()


def test_muon_without_iterations_rounds_as_pytorch_does():
    follow(Pair("Muon", {"lr": 0.02, "ns_steps": 0}, [torch.randn(6, 3), torch.randn(3, 6)]))


# ---- L-BFGS ----


class Problem:
    """A strictly convex loss, softplus(A x + b) + |x|^2 / 20, for both optimizers of a pair."""

    def __init__(self, pair, well_conditioned):
        self.pair = pair
        count = len(self.flat(pair.their_parameters))
        self.matrix = torch.randn(2 * count, count) * (0.3 if well_conditioned else torch.logspace(-1, 0.5, count))
        self.offsets = torch.randn(2 * count)
        self.their_calls = self.calls = 0

    @staticmethod
    def flat(parameters):
        return torch.cat([(torch.view_as_real(each) if each.is_complex() else each).flatten() for each in parameters])

    def loss(self, parameters):
        x = self.flat(parameters)
        return torch.logaddexp(self.matrix @ x + self.offsets, torch.zeros(())).sum() + x.square().sum() / 20

    def their_closure(self):
        self.their_calls += 1
        self.pair.theirs.zero_grad()
        loss = self.loss(self.pair.their_parameters)
        loss.backward()
        return loss.detach()

    def closure(self, _):
        self.calls += 1
        values = [each.requires_grad_() for each in list_to_torch(self.pair.parameters)]
        loss = self.loss(values)
        for i, grad in enumerate(torch.autograd.grad(loss, values)):
            tn.set_grad(tn.list_get(self.pair.parameters, i), from_torch(grad))
        return from_torch(loss.detach())

    def step_both(self):
        with scope():
            loss = tn.item(tn.optimizer_step_with(self.pair.ours, ffi.callback("tn_closure", self.closure), None))
        assert loss == pytest.approx(float(self.pair.theirs.step(self.their_closure)), rel=1e-9)
        assert self.calls == self.their_calls
        self.pair.check_parameters()

    def take_over_their_state(self):
        entries = {}
        for name, value in self.pair.theirs.state_dict()["state"][0].items():
            if name in ("old_dirs", "old_stps", "ro"):
                entries.update({f"state.0.{name}.{i}": item for i, item in enumerate(value)})
            elif name not in ("al", "prev_loss"):
                entries[f"state.0.{name}"] = torch.as_tensor(value)
        with scope():
            state = tn.list_exclude_prefix(tn.optimizer_state_dict(self.pair.ours), "state.")
            tn.list_extend(state, list_from_torch(entries))
            tn.optimizer_load_state_dict(self.pair.ours, state)
            for i, theirs in enumerate(self.pair.their_parameters):
                tn.copy_(tn.detach(tn.list_get(self.pair.parameters, i)), from_torch(theirs.detach()))


WOLFE = {"line_search_fn": "strong_wolfe"}
LBFGS = [
    {"lr": 0.1, "max_iter": 1},
    {"lr": 0.2, "max_iter": 4, "history_size": 3},
    {"lr": 0.3, "max_iter": 6, "max_eval": 3, "history_size": 5},
    WOLFE,
    {**WOLFE, "lr": 30.0, "max_iter": 3, "max_eval": 20, "history_size": 4},
    {**WOLFE, "lr": 5.0, "max_iter": 2, "max_eval": 2},
    {**WOLFE, "tolerance_grad": 0.2},
    {**WOLFE, "tolerance_change": 0.01},
]


def lbfgs_problem(settings, dtype, well_conditioned):
    return Problem(Pair("LBFGS", settings, [torch.randn(2, 3, dtype=dtype), torch.randn(4)]), well_conditioned)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("settings", LBFGS, ids=str)
def test_lbfgs(settings, dtype):
    problem = lbfgs_problem(settings, dtype, well_conditioned=True)
    for _ in range(STEPS):
        problem.step_both()


@pytest.mark.parametrize("settings", [*LBFGS, {**WOLFE, "lr": 0.002, "max_iter": 2, "max_eval": 12}], ids=str)
def test_lbfgs_on_a_hard_problem(settings):
    """Poor conditioning, a loss that moves and a tiny first trial reach the rarer branches of the line search. They
    also magnify rounding: PyTorch ends up to 0.1 from itself if its start is one bit off. So here each step starts
    from PyTorch's state."""
    problem = lbfgs_problem(settings, torch.float64, well_conditioned=False)
    for number in range(STEPS):
        if number % 5 == 0:
            problem.offsets += 0.1 * torch.randn_like(problem.offsets)
        problem.step_both()
        problem.take_over_their_state()


# ---- Clipping ----


def with_gradients(dtype):
    theirs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in [(3,), *SHAPES]]
    ours = list_from_torch(theirs)
    for i, each in enumerate(theirs[1:], 1):
        each.grad = torch.randn_like(each)
        tn.set_grad(tn.list_get(ours, i), from_torch(each.grad))
    return ours, theirs


def check_gradients(ours, theirs):
    grads = [to_torch(tn.grad(tn.list_get(ours, i))) for i in range(len(theirs))]
    torch.testing.assert_close(grads, [each.grad for each in theirs], **TOLERANCE)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("max_norm", [0.001, 1.5, 1000.0])
@pytest.mark.parametrize("norm_type", [2.0, 1.0, 3.5, 0.0, -1.0, float("inf"), float("-inf")])
def test_clipping_by_norm(norm_type, max_norm, dtype):
    ours, theirs = with_gradients(dtype)
    norm = to_torch(tn.clip_grad_norm_with_(ours, max_norm, norm_type, True))
    torch.testing.assert_close(norm, torch.nn.utils.clip_grad_norm_(theirs, max_norm, norm_type), **TOLERANCE)
    check_gradients(ours, theirs)


def test_clipping_by_value():
    ours, theirs = with_gradients(torch.float64)
    tn.clip_grad_value_(ours, 0.7)
    torch.nn.utils.clip_grad_value_(theirs, 0.7)
    check_gradients(ours, theirs)
