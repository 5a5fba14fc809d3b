"""Our stores against PyTorch's, each as the other's client, and each launcher with the other's ranks.

PyTorch's server listens on every interface, so this file's tests run in a network namespace that has only loopback.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import cffi
import pytest
import torch.distributed as dist
from libtensor import LIBRARY, ROOT, ffi, scope, tn, to_torch

HOST, SECONDS = "127.0.0.1", 60
TIMEOUT = timedelta(seconds=SECONDS)
DISTRIBUTED = Path(LIBRARY).with_name("libtensor_distributed.so")
PROGRAMS = Path(LIBRARY).parents[1] / "bin"
CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1

pytestmark = pytest.mark.skipif(not DISTRIBUTED.exists(), reason="libtensor_distributed was not built")


@pytest.fixture(autouse=True)
def only_loopback():
    """Moves this thread, and so the sockets, threads and processes that it makes, into a namespace of its own."""
    system = cffi.FFI()
    system.cdef("int unshare(int flags); int setns(int descriptor, int kind);")
    libc = system.dlopen(None)
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip(f"cannot make a network namespace: {os.strerror(system.errno)}")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            with scope():
                yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


@pytest.fixture(scope="module")
def api():
    """The functions of the store's header."""
    header = (ROOT / "include/tensor/distributed/store.h").read_text()
    declared = cffi.FFI()
    declared.include(ffi)
    declared.cdef("\n".join(line.removeprefix("TN_API ") for line in header.splitlines() if not line.startswith("#")))
    return declared.dlopen(str(DISTRIBUTED))


def checked(result):
    tn.version()  # raises the pending error, if there is one
    return result


class Ours:
    """One of our stores, with the methods of PyTorch's."""

    def __init__(self, api, handle):
        self.api, self.handle = api, checked(handle)

    def call(self, name, *args):
        return checked(getattr(self.api, f"tn_store_{name}")(self.handle, *args))

    def value(self, name, *args):
        with scope():
            return to_torch(self.call(name, *args)).numpy().tobytes()

    def set(self, key, value):
        self.call("set", key.encode(), ffi.from_buffer(value), len(value))

    def get(self, key):
        return self.value("get", key.encode())

    def add(self, key, amount):
        total = ffi.new("int64_t *")
        self.call("add", key.encode(), amount, total)
        return total[0]

    def compare_set(self, key, expected, value):
        buffers = ffi.from_buffer(expected), len(expected), ffi.from_buffer(value), len(value)
        return self.value("compare_set", key.encode(), *buffers)

    def check(self, keys):
        return self.call("check", [ffi.new("char[]", key.encode()) for key in keys], len(keys))

    def wait(self, keys, timeout):
        self.call("wait", [ffi.new("char[]", key.encode()) for key in keys], len(keys), timeout.total_seconds())

    def delete_key(self, key):
        return self.call("delete_key", key.encode())


def our_server(api):
    ours = Ours(api, api.tn_tcp_store(HOST.encode(), 0, True, SECONDS))
    return ours, dist.TCPStore(HOST, ours.call("port"), timeout=TIMEOUT)


def their_server(api, use_libuv):
    theirs = dist.TCPStore(HOST, 0, is_master=True, timeout=TIMEOUT, use_libuv=use_libuv)
    return Ours(api, api.tn_tcp_store(HOST.encode(), theirs.port, False, SECONDS)), theirs


def shared_file(api, path):
    return Ours(api, api.tn_file_store(bytes(path), 2, SECONDS)), dist.FileStore(str(path), 2)


@pytest.fixture(params=["our server", "their server", "their older server", "file", "prefix"])
def pair(request, api, tmp_path):
    """Our store and PyTorch's, with the same keys."""
    if request.param == "file":
        return shared_file(api, tmp_path / "store")
    if request.param.startswith("their"):
        return their_server(api, use_libuv="older" not in request.param)
    ours, theirs = our_server(api)
    if request.param == "prefix":
        return Ours(api, api.tn_prefix_store(b"job", ours.handle)), dist.PrefixStore("job", theirs)
    return ours, theirs


@pytest.mark.parametrize("order", [1, -1], ids=["we lead", "they lead"])
def test_each_sees_what_the_other_does(pair, order):
    first, second = pair[::order]
    for key, value in {"empty": b"", "clé": bytes(range(256)), "k" * 8000: os.urandom(8 << 20)}.items():
        first.set(key, value)
        assert second.get(key) == value

    assert [first.add("n", 5), second.add("n", -(2**40)), first.get("n")] == [5, 5 - 2**40, b"%d" % (5 - 2**40)]
    assert first.compare_set("c", b"old", b"new") == b"old" and not second.check(["c"])
    assert first.compare_set("c", b"", b"one") == second.compare_set("c", b"two", b"three") == b"one"
    assert second.compare_set("c", b"one", b"four") == first.get("c") == b"four"
    assert second.check(["c", "n"]) and first.delete_key("c") and not second.check(["c", "n"])

    with pytest.raises(RuntimeError, match=r"(?i)time"):
        first.wait(["n", "late"], timedelta(seconds=0.05))
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(first.wait, ["n", "late"], TIMEOUT)
        with pytest.raises(TimeoutError):
            waiter.result(0.05)
        second.set("late", b"now")
        waiter.result()
    assert first.get("late") == b"now"


def other_requests(store):
    """The answers to the requests that only PyTorch's client makes."""
    store.multi_set(["a", "b"], [b"1", b"22"])
    store.append("b", b"3")
    store.append("c", b"4")
    peer = store.clone()
    with pytest.raises(RuntimeError, match=r"(?i)time"):
        store.barrier("alone", 2, timedelta(seconds=0.05))
    with ThreadPoolExecutor(1) as pool:
        arrival = pool.submit(peer.barrier, "both", 2, TIMEOUT)
        store.barrier("both", 2, TIMEOUT)
        arrival.result()
    values = store.multi_get(["c", "b", "a", "both"])
    return values, store.delete_key("absent"), sorted(store.list_keys()), store.num_keys()


def test_our_server_answers_as_theirs_does(api):
    reference = dist.TCPStore(HOST, 0, is_master=True, timeout=TIMEOUT)
    assert other_requests(our_server(api)[1]) == other_requests(reference)


@pytest.mark.parametrize("we_are_last", [True, False])
def test_whoever_is_last_removes_the_file(api, tmp_path, we_are_last):
    path = tmp_path / "store"
    ours, theirs = shared_file(api, path)
    theirs = [theirs]
    closers = [lambda: tn.free(ours.handle), theirs.clear]
    closers[we_are_last]()
    assert path.exists()
    closers[not we_are_last]()
    assert not path.exists()


def output_of(*command):
    return sorted(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout.splitlines()
    )


TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--master-addr", HOST]


@pytest.mark.parametrize(
    ("flags", "url"),
    [
        (["--master-port", "29500"], f"tcp://{HOST}:29500"),
        (["--rdzv-backend", "c10d", "--rdzv-endpoint", f"{HOST}:29400", "--local-addr", HOST], "env://"),
    ],
    ids=["static", "c10d"],
)
def test_our_ranks_meet_and_restart_under_torchrun(flags, url):
    rank = [PROGRAMS / "test-store-rank", "1", "2", url]
    lines = output_of(*TORCHRUN, *flags, "--nproc-per-node", "3", "--max-restarts", "2", *rank)
    assert lines == [f"rank {rank} of 3, attempt 2, launched 1" for rank in range(3)]


def test_tensor_run_sets_the_variables_that_torchrun_does():
    job = ["--nproc-per-node", "2", "--max-restarts", "1", "--master-port", "29500", "sh", "-c"]
    job.append(
        "env | grep -E '^(RANK|WORLD_|LOCAL_|GROUP_|ROLE_|MASTER_|TORCHELASTIC_)' | grep -Ev 'ERROR_FILE|SIGNALS'"
    )
    assert output_of(PROGRAMS / "tensor-run", *job) == output_of(*TORCHRUN, *job) != []


def test_pytorchs_ranks_meet_under_tensor_run():
    script = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"{total.item()}\\n", end="")
dist.destroy_process_group()
"""
    assert output_of(PROGRAMS / "tensor-run", "-n", "2", sys.executable, "-c", script) == ["3", "3"]
