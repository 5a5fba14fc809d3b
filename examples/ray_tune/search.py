#!/usr/bin/env python3
"""Searches a C trainer's learning rate and dropout with Ray Tune, and stops poor trials early.

If the output folder holds a search, that one goes on from its checkpoints, with the options that it began with.
Options that are not listed here, such as --limit or --data, go to the trainer.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler


def trial(config: dict[str, Any]) -> None:
    """Calls the trainer once for each epoch. Tune may stop the trial at any report."""
    with tempfile.TemporaryDirectory() as folder:
        if checkpoint := tune.get_checkpoint():
            checkpoint.to_directory(folder)
        options = {name: config[name] for name in ("lr", "dropout", "epochs")}
        options["checkpoint"] = Path(folder, "run.safetensors")
        command = [*config["command"], *(f"--{name}={value}" for name, value in options.items())]
        while True:
            metrics = json.loads(subprocess.check_output(command, cwd=config["cwd"]))
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


def new_search(arguments: argparse.Namespace, command: list[str]) -> tune.Tuner:
    space = {"lr": tune.loguniform(1e-5, 1e-1), "dropout": tune.uniform(0, 0.6)}
    # After epochs 1, 2, 4 and so on, a trial goes on only if it is in the better half of those that got so far.
    scheduler = ASHAScheduler(time_attr="epoch", max_t=arguments.epochs, reduction_factor=2)
    return tune.Tuner(
        trial,
        param_space=space | {"epochs": arguments.epochs, "command": command, "cwd": str(Path.cwd())},
        tune_config=tune.TuneConfig(metric="accuracy", mode="max", scheduler=scheduler, num_samples=arguments.trials),
        run_config=tune.RunConfig(
            storage_path=str(arguments.output.parent),
            name=arguments.output.name,
            checkpoint_config=tune.CheckpointConfig(num_to_keep=2),
            failure_config=tune.FailureConfig(max_failures=2),
        ),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--output", type=lambda text: Path(text).resolve(), required=True, help="the search's folder")
    parser.add_argument("--trainer", default="build/bin/fashion_mnist_trial", help="default: %(default)s")
    parser.add_argument("--trials", type=int, default=16, help="default: %(default)s")
    parser.add_argument("--epochs", type=int, default=8, help="the most that a trial gets (default: %(default)s)")
    arguments, rest = parser.parse_known_args()
    if not shutil.which(arguments.trainer):
        parser.error(f"{arguments.trainer} is missing: build it, or name it with --trainer")
    if min(arguments.trials, arguments.epochs) < 1:
        parser.error("--trials and --epochs must be at least 1")

    if tune.Tuner.can_restore(arguments.output):
        tuner = tune.Tuner.restore(str(arguments.output), trial, resume_errored=True)
    else:
        tuner = new_search(arguments, [arguments.trainer, *rest])
    results = tuner.fit()
    if not all(result.metrics and result.metrics.get("done") for result in results):
        print("The search is not complete. The same command goes on with it.", file=sys.stderr)
        return 1
    best = results.get_best_result()
    print(f"best: --lr {best.config['lr']:.3g} --dropout {best.config['dropout']:.2f}, in {best.checkpoint.path}")
    print(f"validation accuracy {best.metrics['accuracy']:.4f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
