"""Compares the resnet example with timm, which needs torchvision. It downloads timm/resnet18.a1_in1k (47 MB)."""

import gzip
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import snapshot_download
from libtensor import LIBRARY
from PIL import Image

PROGRAM = Path(LIBRARY).parents[1] / "bin/resnet"
FASHION = Path("/usr/share/datasets/fashion-mnist")


def resnet(*arguments):
    result = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def load(folder):
    return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()


def check_logits(folder, model, path):
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        expected = model(prepare(Image.open(path).convert("RGB"))[None])[0]
    rows = re.findall(r"logit +(\S+)  class (\d+)", resnet("classify", folder, path, f"--top={len(expected)}"))
    logits = torch.tensor([float(logit) for logit, _ in sorted(rows, key=lambda row: int(row[1]))])
    print(f"largest difference {(logits - expected).abs().max():.1e}")
    torch.testing.assert_close(logits, expected, rtol=0, atol=1e-3)
    assert int(rows[0][1]) == expected.argmax()


def picture(width, height):
    """Patches of colour under noise, which shows any difference in resampling."""
    random = np.random.default_rng(width)
    patches = Image.fromarray(random.integers(0, 256, (7, 9, 4), dtype=np.uint8))
    levels = np.asarray(patches.resize((width, height), Image.NEAREST)) + random.normal(0, 30, (height, width, 4))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def published():
    return snapshot_download("timm/resnet18.a1_in1k", allow_patterns=["config.json", "model.safetensors"])


@pytest.fixture(scope="module")
def model(published):
    return load(published)


@pytest.mark.parametrize(
    "size", [(640, 480), (333, 1001), (300, 600), (100, 300), (235, 235), (240, 235), (50, 31), (1, 1), (3000, 2000)]
)
def test_sizes(published, model, tmp_path, size):
    picture(*size).convert("RGB").save(tmp_path / "image.jpg")
    check_logits(published, model, tmp_path / "image.jpg")


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("png", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("png", "L", {"transparency": 0}),
        ("jpeg", "RGB", {"progressive": True}),
        ("jpeg", "RGB", {"subsampling": "4:4:4", "quality": 95}),
        ("jpeg", "RGB", {"subsampling": "4:2:2"}),
        ("jpeg", "L", {}),
        ("jpeg", "CMYK", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Palette images")
def test_formats(published, model, tmp_path, kind, mode, options):
    source = picture(301, 257)
    image = Image.frombytes(mode, source.size, source.tobytes()) if mode == "CMYK" else source.convert(mode)
    image.save(tmp_path / "image", kind, **options)
    check_logits(published, model, tmp_path / "image")


def fashion(part, count):
    with gzip.open(FASHION / f"{part}-images-idx3-ubyte.gz") as file:
        images = torch.frombuffer(bytearray(file.read(16 + count * 28 * 28)), dtype=torch.uint8, offset=16)
    with gzip.open(FASHION / f"{part}-labels-idx1-ubyte.gz") as file:
        labels = torch.frombuffer(bytearray(file.read(8 + count)), dtype=torch.uint8, offset=8)
    return images.view(count, 1, 28, 28), labels.long()


def accuracy_in_pytorch(model, count, side):
    """Of the example's recipe, with other random numbers."""
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))

    def logits(images):
        images = torch.nn.functional.interpolate(images.float(), side, mode="bicubic", antialias=True)
        return model((images / 255 - mean) / std)

    torch.manual_seed(0)
    model.reset_classifier(10)
    model.train()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.002, count // 64)
    images, labels = fashion("train", count)
    images = torch.where(torch.rand(count, 1, 1, 1) < 0.5, images.flip(3), images)
    for batch in torch.randperm(count).split(64):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(images[batch]), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    model.eval()
    images, labels = fashion("t10k", count)
    with torch.no_grad():
        return (logits(images).argmax(1) == labels).float().mean().item()


def test_a_fine_tuned_model_learns_as_in_pytorch_and_loads_in_timm(published, tmp_path):
    ours = float(resnet("train", published, "--limit=2560", "--size=32", f"--output={tmp_path}").split()[-1])
    theirs = accuracy_in_pytorch(load(published), 2560, 32)
    print(f"accuracy {ours:.4f}, and PyTorch's {theirs:.4f}")
    assert ours == pytest.approx(theirs, abs=0.05)
    Image.fromarray(fashion("t10k", 1)[0][0, 0].numpy()).save(tmp_path / "boot.png")
    check_logits(tmp_path, load(tmp_path), tmp_path / "boot.png")
