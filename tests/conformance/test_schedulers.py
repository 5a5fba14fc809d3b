"""Every scheduler follows PyTorch's for 100 steps, also when it is saved and loaded into new objects halfway."""

import math
import random

import pytest
import torch
from libtensor import NONE, ffi, lib, list_from_torch, options, scope, tn
from torch.optim import lr_scheduler as reference
from torch.optim.swa_utils import SWALR

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STEPS = 100
RATES = [0.1, 0.03]


def factor(step, group):
    return 0.9 + 0.1 * math.cos(step + group + 1)


FACTOR = ffi.callback("tn_lr_function", lambda step, group, _: factor(step, group))
FACTORS = [lambda step, group=group: factor(step, group) for group in range(len(RATES))]
BY_CYCLE = ffi.callback("tn_cyclic_scale_function", lambda cycle, _step, _: 1 / cycle)
BY_STEP = ffi.callback("tn_cyclic_scale_function", lambda _cycle, step, _: 1 / (1 + step))


class Schedule:
    """A pair of functions, each of which makes a scheduler for its library's optimizer."""

    def __init__(self, name, ours, theirs):
        self.name, self.ours, self.theirs = name, ours, theirs


def plain(name, kind, *args):
    return Schedule(f"{name}{args}", lambda o: getattr(tn, name)(o, *args), lambda o: kind(o, *args))


def multi_step(milestones, gamma):
    return Schedule(
        f"multi_step{milestones}",
        lambda o: tn.multi_step_lr(o, milestones, len(milestones), gamma),
        lambda o: reference.MultiStepLR(o, milestones, gamma),
    )


def with_options(name, kind, arguments, ours=None, **settings):
    """`settings` are PyTorch's. A list among them becomes our array, and `ours` has what is spelled otherwise."""
    changes, numbers = dict(ours or {}), {}
    for key, value in settings.items():
        if isinstance(value, list):
            changes |= {f"{key}s": ffi.new("double[]", value), "group_count": len(value)}
        elif key in arguments:
            numbers[key] = value
        elif not isinstance(value, str) and not callable(value):
            changes[key] = value
    values = [numbers.get(key, 0) for key in arguments]
    label = f"{name}{ {key: value for key, value in settings.items() if not callable(value)} }"
    return Schedule(
        label, lambda o: getattr(tn, name)(o, *values, options(name, **changes)), lambda o: kind(o, **settings)
    )


def cyclic(ours=None, **settings):
    settings = {"base_lr": 0.01, "max_lr": 0.2} | settings
    return with_options("cyclic_lr", reference.CyclicLR, ["base_lr", "max_lr"], ours, **settings)


def one_cycle(ours=None, **settings):
    settings = {"max_lr": 0.2, "total_steps": STEPS + 1} | settings
    return with_options("one_cycle_lr", reference.OneCycleLR, ["max_lr", "total_steps"], ours, **settings)


def swa(ours=None, **settings):
    return with_options("swa_lr", SWALR, ["swa_lr"], ours, **settings)


def plateau(ours=None, **settings):
    return with_options("reduce_lr_on_plateau", reference.ReduceLROnPlateau, [], ours, **settings)


def sequence(parts, milestones):
    return Schedule(
        f"sequence({', '.join(part.name for part in parts)})",
        lambda o: tn.sequential_lr(o, [part.ours(o) for part in parts], milestones, len(parts)),
        lambda o: reference.SequentialLR(o, [part.theirs(o) for part in parts], milestones),
    )


def chain(*parts):
    return Schedule(
        f"chain({', '.join(part.name for part in parts)})",
        lambda o: tn.chained_scheduler([part.ours(o) for part in parts], len(parts)),
        lambda o: reference.ChainedScheduler([part.theirs(o) for part in parts]),
    )


LINE = {"anneal_strategy": lib.TN_ANNEAL_LINEAR}
WARM_UP = plain("linear_lr", reference.LinearLR, 0.1, 1.0, 10)
COSINE = plain("cosine_annealing_lr", reference.CosineAnnealingLR, 23, 1e-5)
DECAY = plain("exponential_lr", reference.ExponentialLR, 0.97)
EACH_KIND = [
    Schedule("lambda", lambda o: tn.lambda_lr(o, FACTOR, None, None), lambda o: reference.LambdaLR(o, FACTORS)),
    Schedule(
        "multiplicative",
        lambda o: tn.multiplicative_lr(o, FACTOR, None, None),
        lambda o: reference.MultiplicativeLR(o, FACTORS),
    ),
    plain("step_lr", reference.StepLR, 7, 0.8),
    multi_step([30, 0, 12, 30, 77], 0.5),
    plain("constant_lr", reference.ConstantLR, 0.3, 17),
    WARM_UP,
    DECAY,
    plain("polynomial_lr", reference.PolynomialLR, 120, 2.5),
    COSINE,
    plain("cosine_annealing_warm_restarts", reference.CosineAnnealingWarmRestarts, 7, 2, 0.001),
    cyclic(base_lr=RATES, step_size_up=9, step_size_down=4),
    one_cycle(),
    swa(swa_lr=0.05),
]
VARIED = [
    plain("step_lr", reference.StepLR, 1, 1.01),
    multi_step([], 0.1),
    plain("constant_lr", reference.ConstantLR, 1.0, 1),
    plain("linear_lr", reference.LinearLR, 1.0, 0.0, 64),
    plain("linear_lr", reference.LinearLR, 0.9, 0.2, 130),
    plain("polynomial_lr", reference.PolynomialLR, 60, 0.5),
    plain("polynomial_lr", reference.PolynomialLR, 5, 0.0),
    plain("cosine_annealing_lr", reference.CosineAnnealingLR, 1, 0.0),
    plain("cosine_annealing_lr", reference.CosineAnnealingLR, STEPS, 0.05),
    plain("cosine_annealing_warm_restarts", reference.CosineAnnealingWarmRestarts, 13, 1, 0.0),
    plain("cosine_annealing_warm_restarts", reference.CosineAnnealingWarmRestarts, 1, 3, 0.01),
    cyclic(),
    cyclic({"step_size_down": NONE}, step_size_up=1, cycle_momentum=False),
    cyclic(step_size_up=5, step_size_down=0),
    cyclic({"mode": lib.TN_CYCLIC_TRIANGULAR2}, mode="triangular2", step_size_up=6, max_lr=[0.3, 0.1]),
    cyclic({"mode": lib.TN_CYCLIC_EXP_RANGE}, mode="exp_range", gamma=0.98, step_size_up=11),
    cyclic({"scale_fn": BY_CYCLE}, scale_fn=lambda x: 1 / x, step_size_up=4, base_momentum=[0.5, 0.7]),
    cyclic({"scale_fn": BY_STEP}, scale_fn=lambda x: 1 / (1 + x), scale_mode="iterations", step_size_up=4),
    one_cycle(total_steps=STEPS),
    one_cycle(LINE, anneal_strategy="linear", pct_start=0.45, div_factor=10.0, final_div_factor=50.0),
    one_cycle(three_phase=True, max_lr=[1.0, 0.4], base_momentum=[0.6, 0.7], max_momentum=[0.9, 0.99]),
    one_cycle(LINE, anneal_strategy="linear", three_phase=True, pct_start=0.6, cycle_momentum=False),
    one_cycle(pct_start=0.0),
    one_cycle(pct_start=1.0),
    swa(LINE, anneal_strategy="linear", swa_lr=[0.2, 0.01], anneal_epochs=70),
    swa(swa_lr=0.01, anneal_epochs=0),
]
COMBINED = [
    *(sequence([WARM_UP, second], [10]) for second in EACH_KIND),
    *(sequence([first, COSINE], [60]) for first in EACH_KIND),
    *(chain(first, DECAY) for first in EACH_KIND),
    *(chain(WARM_UP, second) for second in EACH_KIND),
    sequence([WARM_UP, DECAY, COSINE, DECAY], [0, 20, 70]),
    sequence([WARM_UP, DECAY, COSINE], [15, 15]),
    chain(sequence([WARM_UP, COSINE], [10]), chain(DECAY, EACH_KIND[2])),
]
PLATEAUS = [
    plateau(),
    plateau(factor=0.7, patience=2, cooldown=3, threshold=0.05, min_lr=[0.01, 0.02]),
    plateau({"absolute_threshold": True}, threshold_mode="abs", threshold=0.2, factor=0.5, patience=0, eps=1e-3),
    plateau({"maximize": True}, mode="max", factor=0.9, patience=3, threshold=0.1, min_lr=0.025),
    plateau({"maximize": True, "absolute_threshold": True}, mode="max", threshold_mode="abs", patience=5, factor=0.8),
]


def our_optimizer(name):
    parameters = [list_from_torch([torch.zeros(1, dtype=torch.float64)]) for _ in RATES]
    optimizer = getattr(tn, name)(parameters[0], options(name, lr=RATES[0]))
    tn.optimizer_set_lr(optimizer, tn.optimizer_add_group(optimizer, parameters[1]), RATES[1])
    return optimizer


def check_groups(ours, theirs, step):
    for index, group in enumerate(theirs.param_groups):
        name, momentum = ("beta1", group["betas"][0]) if "betas" in group else ("momentum", group["momentum"])
        actual = [tn.optimizer_get_lr(ours, index), tn.optimizer_get_option(ours, index, name)]
        assert actual == pytest.approx([group["lr"], momentum], rel=1e-9, abs=1e-15), f"group {index}, step {step}"


def follow(schedules, advance, name="sgd"):
    """`advance(ours, theirs, step)` steps the two lists of schedulers."""
    groups = [{"params": [torch.zeros(1, dtype=torch.float64)], "lr": rate} for rate in RATES]
    their_optimizer = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[name](groups)
    theirs = [schedule.theirs(their_optimizer) for schedule in schedules]
    with scope():
        optimizer = our_optimizer(name)
        ours = [schedule.ours(optimizer) for schedule in schedules]
        for step in range(STEPS):
            if step == STEPS // 2:
                states = [tn.scheduler_state_dict(scheduler) for scheduler in ours]
                optimizer = our_optimizer(name)
                ours = [schedule.ours(optimizer) for schedule in schedules]
                for scheduler, state in zip(ours, states, strict=True):
                    tn.scheduler_load_state_dict(scheduler, state)
            check_groups(optimizer, their_optimizer, step)
            advance(ours, theirs, step)
        check_groups(optimizer, their_optimizer, STEPS)


def step_all(ours, theirs, _step):
    for our, their in zip(ours, theirs, strict=True):
        tn.scheduler_step(our)
        their.step()


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("schedule", EACH_KIND + VARIED + COMBINED, ids=lambda schedule: schedule.name)
def test_schedule(schedule, optimizer):
    follow([schedule], step_all, optimizer)


def test_schedules_stepped_one_after_another():
    follow([WARM_UP, COSINE, EACH_KIND[2]], step_all)


@pytest.mark.parametrize("others", [[], [DECAY]], ids=["alone", "chained"])
@pytest.mark.parametrize("schedule", PLATEAUS, ids=lambda schedule: schedule.name)
def test_plateau(schedule, others):
    noise = random.Random(0)

    def advance(ours, theirs, step):
        metric = math.nan if step == 33 else math.sin(step / 9) * step / 40 + noise.random()
        tn.scheduler_step_metric(ours[0], metric)
        theirs[0].step(metric)
        step_all(ours[1:], theirs[1:], step)

    follow([schedule, *others], advance)


@pytest.mark.parametrize("t_mult", [1, 2])
def test_warm_restarts_between_whole_steps(t_mult):
    def advance(ours, theirs, step):
        if step % 10 == 9:
            step_all(ours, theirs, step)
        else:
            tn.scheduler_step_to(ours[0], step / 7)
            theirs[0].step(step / 7)

    follow([plain("cosine_annealing_warm_restarts", reference.CosineAnnealingWarmRestarts, 3, t_mult, 0.002)], advance)
