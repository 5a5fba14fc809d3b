"""Files that NumPy, safetensors and PyTorch write load here, and NumPy and safetensors read ours."""

import argparse
import collections
import json
import os
import pathlib
import pickle
import zipfile

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from libtensor import (
    DTYPES,
    dict_to_torch,
    ffi,
    from_torch,
    list_from_torch,
    list_to_torch,
    options,
    scope,
    tn,
    to_torch,
)

ALL = DTYPES[1:]
IN_SAFETENSORS = [dtype for dtype in ALL if dtype != torch.complex128]
IN_NUMPY = [dtype for dtype in ALL if dtype != torch.bfloat16]
SHAPES = [(), (1,), (5,), (0, 3), (2, 3, 4)]
PROTOCOLS = [2, 3, 4, 5]


@pytest.fixture(autouse=True)
def in_scope_and_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with scope():
        yield


def sample(dtype, shape):
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    low, high = (0, 2) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return torch.randint(low, high, shape, dtype=dtype)


def samples(dtypes):
    return {f"{dtype} {shape} é": sample(dtype, shape) for dtype in dtypes for shape in SHAPES}


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def load(path, **changes):
    """The tensors and the metadata."""
    found = ffi.new("tn_metadata **")
    tensors = dict_to_torch(tn.load_with(path, options("load", **changes), found))
    keys = [ffi.string(tn.metadata_key(found[0], i)) for i in range(tn.metadata_size(found[0]))]
    return tensors, {key.decode(): ffi.string(tn.metadata_get(found[0], key)).decode() for key in keys}


def metadata_of(strings):
    made = tn.metadata_new()
    for key, value in strings.items():
        tn.metadata_set(made, key, value)
    return made


# ---- safetensors ----

STRINGS = {"format": "pt", 'a "key"': "two\nlines, 🙂"}


@pytest.mark.parametrize("mmap", [True, False])
def test_we_read_safetensors(mmap):
    tensors = samples(IN_SAFETENSORS)
    safetensors.torch.save_file(tensors, "file", STRINGS)
    loaded, strings = load("file", mmap=mmap)
    assert_same(loaded, tensors)
    assert strings == STRINGS


def test_safetensors_reads_ours():
    tensors = samples(IN_SAFETENSORS)
    ours = list_from_torch(tensors)
    tensors["transposed"] = sample(torch.float32, (3, 2)).t()
    tn.list_append_named(ours, "transposed", tn.t(from_torch(tensors["transposed"].t())))
    tn.save_safetensors(ours, "file", metadata_of(STRINGS))
    assert_same(safetensors.torch.load_file("file"), tensors)
    with safetensors.safe_open("file", "pt") as file:
        assert file.metadata() == STRINGS


@pytest.mark.parametrize(("dtype", "name"), [(torch.uint16, "U16"), (torch.float8_e4m3fn, "F8_E4M3")])
def test_other_safetensors_dtypes_are_named(dtype, name):
    safetensors.torch.save_file({"x": torch.zeros(2, dtype=dtype), "y": torch.ones(1)}, "file")
    with pytest.raises(RuntimeError, match=f'file: "x": the dtype {name} '):
        tn.load("file")
    assert_same(load("file", skip_unsupported=True)[0], {"y": torch.ones(1)})


def test_shards_go_both_ways_with_transformers():
    transformers = pytest.importorskip("transformers")
    model = transformers.GPT2Model(transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2))
    model.save_pretrained("model", max_shard_size="10KB")
    index = "model/model.safetensors.index.json"
    assert len(set(json.loads(pathlib.Path(index).read_text())["weight_map"].values())) > 2
    assert_same(load("model")[0], dict(model.state_dict()))

    changed = {name: tensor + 1 for name, tensor in model.state_dict().items()}
    for _ in range(2):
        tn.save_safetensors_sharded(list_from_torch(changed), index, metadata_of({"format": "pt"}), 5000)
        assert_same(dict(transformers.GPT2Model.from_pretrained("model").state_dict()), changed)


def test_shards_may_be_pt_files():
    tensors = {"a": torch.randn(2), "b": torch.randn(3)}
    for name, tensor in tensors.items():
        torch.save({name: tensor}, f"{name}.bin")
    pathlib.Path("pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": {"a": "a.bin", "b": "b.bin"}}))
    assert_same(load(".")[0], tensors)


# ---- NumPy ----


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_we_read_npy(version, order, byte_order):
    for tensor in samples(IN_NUMPY).values():
        array = tensor.numpy()
        with open("file", "wb") as file:
            np.lib.format.write_array(file, array.astype(array.dtype.newbyteorder(byte_order), order=order), version)
        assert_same(to_torch(tn.load_npy("file")), tensor)


def test_arrays_saved_in_turn_to_one_file():
    tensors = [torch.randn(2, 3), torch.arange(4)]
    with open("file", "wb") as file:
        for tensor in tensors:
            np.save(file, tensor.numpy())
    assert_same(list_to_torch(tn.load("file")), tensors)


def test_numpy_reads_our_npy():
    for tensor in samples(IN_NUMPY).values():
        tn.save_npy(from_torch(tensor), "file.npy")
        assert_same(torch.from_numpy(np.load("file.npy")), tensor)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_we_read_npz(save):
    tensors = samples(IN_NUMPY) | {"zeros, which deflate the most": torch.zeros(20_000_000, dtype=torch.uint8)}
    save("file.npz", **{name: tensor.numpy() for name, tensor in tensors.items()})
    loaded = load("file.npz")[0]
    assert_same(loaded, tensors)
    assert list(loaded) == list(tensors)
    save("file.npz")
    assert load("file.npz")[0] == {}


@pytest.mark.parametrize("save", ["save_npz", "save_npz_compressed"])
def test_numpy_reads_our_npz(save):
    for tensors in samples(IN_NUMPY), {}:
        getattr(tn, save)(list_from_torch(tensors), "file.npz")
        with np.load("file.npz") as file:
            assert file.zip.testzip() is None
            assert_same({name: torch.from_numpy(array) for name, array in file.items()}, tensors)


def test_zip64_goes_both_ways():
    """So many members need zip64's directory, as an archive over 4 GiB does."""
    count = 66_000
    np.savez("theirs.npz", *np.arange(count))
    loaded = tn.load("theirs.npz")
    assert tn.list_size(loaded) == count
    tn.save_npz(loaded, "ours.npz")
    with np.load("ours.npz") as file:
        assert len(file.files) == count
        assert file[f"arr_{count - 1}"] == count - 1


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        ("u2", "uint16"),
        ("u8", "uint64"),
        ("U3", "str"),
        ("O", "object"),
        ("M8[s]", "datetime64"),
        ("f4,i4", "structured"),
    ],
)
def test_other_numpy_dtypes_are_named(dtype, name):
    np.savez("file.npz", x=np.zeros(2, dtype), y=np.ones(1, "f4"))
    with pytest.raises(RuntimeError, match=rf'file\.npz: "x\.npy": .*{name}'):
        tn.load("file.npz")
    assert_same(load("file.npz", skip_unsupported=True)[0], {"y": torch.ones(1)})


# ---- PyTorch ----


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_we_read_every_dtype_of_pytorch(protocol):
    tensors = samples(ALL)
    torch.save(tensors, "fïle.pt", pickle_protocol=protocol)
    loaded = load("fïle.pt")[0]
    assert_same(loaded, tensors)
    assert list(loaded) == list(tensors)


def test_views_have_their_values_and_share_their_storage():
    base, waves = torch.randn(4, 6), torch.randn(3, dtype=torch.complex64)
    tagged = torch.randn(2)
    tagged.note = "an attribute"
    tensors = {
        "base": base,
        "tied": base,
        "transposed": base.t(),
        "window": base[1:, ::2],
        "past the end": base[4:],
        "expanded": base[2].expand(3, 6),
        "channels last": torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "waves": waves,
        "conjugate": waves.conj(),
        "negative": torch.randn(3, dtype=torch.complex64).conj().imag,
        "parameter": torch.nn.Parameter(torch.randn(3)),
        "buffer": torch.nn.Buffer(torch.randn(3)),
        "tagged": tagged,
    }
    torch.save(tensors, "file")
    loaded = tn.load("file")
    assert_same(dict_to_torch(loaded), tensors)
    tn.zero_(tn.list_find(loaded, "tied"))
    assert not to_torch(tn.list_find(loaded, "window")).any()


def flatten(value, name=""):
    if isinstance(value, argparse.Namespace):
        value = vars(value)
    if isinstance(value, list | tuple | collections.deque):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flatten(item, f"{name}.{key}" if name else str(key))
    elif value is not None:
        yield name, value


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_training_checkpoint_is_flattened(protocol):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 7])
    model(torch.randn(5, 3)).square().sum().backward()
    optimizer.step()
    checkpoint = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "random": torch.get_rng_state(),
        "numbers": [0, -1, 255, 65535, -(2**31), 2**40, -(2**63), 0.1, float("inf"), True, 1 - 2j, None],
        "args": argparse.Namespace(name="naïve 🙂", folder=pathlib.Path("/data/runs"), shape=torch.Size([2, 3])),
        "where": (torch.device("cuda", 1), torch.bfloat16, torch.__version__),
        "best": np.float64(0.9),
        "mean": np.asfortranarray(np.random.default_rng(0).random((2, 3), np.float32)),
        "none": np.zeros((0, 2)),
        "history": collections.defaultdict(list, loss=collections.deque([3.0, 2.0])),
    }
    torch.save(checkpoint, "file", pickle_protocol=protocol)
    tensors, strings = load("file")
    flat = dict(flatten(checkpoint))
    texts = {k: str(v) for k, v in flat.items() if isinstance(v, str | pathlib.Path | torch.device | torch.dtype)}
    assert strings == texts
    assert_same(tensors, {k: torch.as_tensor(np.asarray(v)) for k, v in flat.items() if k not in texts})


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_bytes_sets_and_large_integers(protocol):
    saved = {"b": bytes(range(256)), "e": b"", "a": bytearray(b"\xff"), "s": {7}, "f": frozenset([8]), "n": 2**64 - 2}
    torch.save(saved, "file", pickle_protocol=protocol)
    loaded = {name: tensor.tolist() for name, tensor in load("file")[0].items()}
    assert int.from_bytes(bytes(loaded.pop("n")), "little", signed=True) == saved["n"]
    assert loaded == {"b": list(range(256)), "e": [], "a": [255], "s.0": 7, "f.0": 8}


def test_a_lone_tensor_and_a_file_without_checksums():
    tensor = torch.randn(3)
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(tensor, "file")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(list_to_torch(tn.load("file")), [tensor])


def test_a_file_that_was_zipped_again():
    torch.save({"x": torch.arange(5)}, "file")
    with zipfile.ZipFile("file") as old, zipfile.ZipFile("again", "w", zipfile.ZIP_DEFLATED) as new:
        for name in sorted(old.namelist(), reverse=True):
            new.writestr(name, old.read(name))
    assert_same(load("again")[0], {"x": torch.arange(5)})


@pytest.mark.parametrize("dtype", [torch.uint16, torch.float8_e5m2])
def test_other_pytorch_dtypes_are_named(dtype):
    torch.save({"x": torch.zeros(2, dtype=dtype)}, "file")
    with pytest.raises(RuntimeError, match=f'file: "x": the dtype {dtype} '):
        tn.load("file")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_quantized_dtype_is_named():
    torch.save({"x": torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8)}, "file")
    with pytest.raises(RuntimeError, match=r'"x": the dtype torch\.QInt8Storage '):
        tn.load("file")


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_nothing_is_executed_and_objects_can_be_skipped():
    saved = {"x": torch.ones(2), "hook": MakesFolder(), "sparse": torch.eye(2).to_sparse(), "r": np.zeros(2, "u4")}
    torch.save(saved, "file")
    with pytest.raises(RuntimeError, match=r'"hook": it needs posix\.mkdir.*skip_unsupported'):
        tn.load("file")
    assert_same(load("file", skip_unsupported=True)[0], {"x": torch.ones(2)})
    assert not os.path.exists("made")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_what_cannot_be_read_says_what_to_do(protocol):
    model = torch.nn.Linear(2, 2)
    torch.save(model.state_dict(), "legacy", pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    pathlib.Path("bare").write_bytes(pickle.dumps({"a": 1}, protocol))
    torch.save(model, "whole", pickle_protocol=protocol)
    torch.save({"model": model}, "inner", pickle_protocol=protocol)
    torch.jit.script(model).save("script")
    for path in "legacy", "bare":
        with pytest.raises(RuntimeError, match=r"torch\.save\(torch\.load"):
            tn.load(path)
    for path in "whole", "inner", "script":
        with pytest.raises(RuntimeError, match=r"state_dict\(\)"):
            tn.load(path)
