"""Runs fashion_mnist_ddp under torchrun, and for a whole epoch under both launchers.

torchrun listens on every interface, so each job runs in network namespaces that reach nothing else.
"""

import gzip
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from libtensor import LIBRARY, ROOT

PROGRAMS = Path(LIBRARY).parents[1] / "bin"
TRAINER = [PROGRAMS / "fashion_mnist_ddp", "--device", "cpu"]
FASHION = Path("/usr/share/datasets/fashion-mnist")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
LAUNCHERS = {"torchrun": [*TORCHRUN, "--nproc-per-node", "2"], "tensor-run": [PROGRAMS / "tensor-run", "-n", "2"]}
UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
ISOLATED = [*UNSHARE, "sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]

pytestmark = [
    pytest.mark.skipif(not TRAINER[0].exists(), reason="libtensor_distributed was not built"),
    pytest.mark.skipif(subprocess.run([*ISOLATED, "true"]).returncode != 0, reason="cannot make a network namespace"),
]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The bits of a run depend on its thread count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


def output_of(*command):
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=900).stdout
    print(output)
    return output


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    """The command for 40 steps on the first images of the data set."""
    folder = tmp_path_factory.mktemp("data")
    for packed in FASHION.glob("*.gz"):
        data, count = gzip.decompress(packed.read_bytes()), 2560 if "train" in packed.name else 256
        header, item = (16, 784) if "images" in packed.name else (8, 1)
        (folder / packed.stem).write_bytes(data[:4] + count.to_bytes(4, "big") + data[8 : header + count * item])
    return [*TRAINER, "--data", folder, "--epochs", "2", "--save-every", "4"]


@pytest.fixture(scope="module")
def unbroken(short_run, tmp_path_factory):
    """The last checkpoint of that run, under tensor-run."""
    path = tmp_path_factory.mktemp("unbroken") / "run"
    assert "saved step 40\n" in output_of(*ISOLATED, *LAUNCHERS["tensor-run"], *short_run, "--checkpoint", path)
    return path.read_bytes()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_one_epoch_reaches_85_percent(launcher):
    last = output_of(*ISOLATED, *LAUNCHERS[launcher], TRAINER[0], "--epochs", "1").splitlines()[-1]
    assert float(re.fullmatch(r"test accuracy (\d\.\d{4})", last)[1]) >= 0.85


def test_a_killed_ranks_job_resumes_and_ends_on_the_same_bits(short_run, unbroken, tmp_path):
    # This is in a file because torchrun rewrites $$ in its arguments.
    (tmp_path / "note-pid").write_text('echo $$ >"pid-$RANK" && exec "$@"')
    noting_pid = ["sh", "note-pid"]
    command = [*ISOLATED, *LAUNCHERS["torchrun"], "--max-restarts", "1", *noting_pid, *short_run, "--checkpoint", "run"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as job:
        assert "saved step 4\n" in job.stdout
        os.kill(int((tmp_path / "pid-1").read_text()), signal.SIGKILL)
        rest = job.stdout.read()
    print(rest)
    assert job.returncode == 0
    assert 4 <= int(re.search(r"^resuming after step (\d+)$", rest, re.MULTILINE)[1]) < 40
    assert (tmp_path / "run").read_bytes() == unbroken


def test_a_torchrun_on_each_of_two_hosts_ends_on_the_same_bits(short_run, unbroken, tmp_path):
    # torchrun takes its options from variables that start with PET_ too.
    on_host = ["sh", "-c", 'PET_NODE_RANK=$NODE_RANK PET_MASTER_ADDR=$MASTER_ADDR exec "$@"', "sh"]
    job = [*TORCHRUN, "--nnodes", "2", *short_run, "--checkpoint", tmp_path / "run"]
    assert "world size 2\n" in output_of(ROOT / "tests/distributed/jobs/two-hosts", *on_host, *job)
    assert (tmp_path / "run").read_bytes() == unbroken


@pytest.mark.skipif(not (PROGRAMS / "tensor-bench-rpc").exists(), reason="libtensor_rpc was not built")
@pytest.mark.parametrize("options", [[], ["--standalone"]], ids=["static", "standalone"])
def test_rpc_workers_meet_under_torchrun(options):
    job = [*LAUNCHERS["torchrun"], *options, PROGRAMS / "tensor-bench-rpc", "--steps", "3", "call"]
    assert re.search(r"^call +float32 ", output_of(*ISOLATED, *job), re.MULTILINE)
