"""Compares observers with PyTorch's, and measures what int8 costs a published ResNet-18 on real photographs."""

import subprocess
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from libtensor import DTYPES, LIBRARY, ffi, from_torch, lib, options, scope, tn, to_torch
from PIL import Image, ImageOps
from torch.ao.quantization import observer

TOOL = Path(LIBRARY).parents[1] / "bin/tensor-model"

# ---- Observers ----


def observe(theirs, batches, **settings):
    """Our scale and zero point, and then PyTorch's."""
    with scope():
        ours = tn.nn_observer(options("observer", **settings))
        for batch in batches:
            tn.forward(ours, from_torch(batch))
            theirs(batch)
        scale, zero_point = ffi.new("tn_tensor **"), ffi.new("tn_tensor **")
        tn.observer_qparams(ours, scale, zero_point)
        return (to_torch(scale[0]).flatten(), to_torch(zero_point[0]).flatten()), theirs.calculate_qparams()


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("channels", [0, 5])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("low", "high"), [(0, 255), (0, 127), (-128, 127), (-127, 127)])
def test_ranges_are_pytorchs(moving, channels, symmetric, low, high):
    torch.manual_seed(0)
    name = "MovingAverage" * moving + "PerChannel" * bool(channels) + "MinMaxObserver"
    scheme = getattr(torch, f"per_{'channel' if channels else 'tensor'}_{'symmetric' if symmetric else 'affine'}")
    given = {"ch_axis": 1} if channels else {}
    given |= {} if high - low == 255 else {"quant_min": low, "quant_max": high}
    theirs = getattr(observer, name)(dtype=torch.qint8 if low else torch.quint8, qscheme=scheme, **given)
    ours, expected = observe(
        theirs,
        [torch.randn(3, 5, 4) * (1 + step) + torch.arange(5.0)[:, None] for step in range(4)],
        kind=lib.TN_OBSERVER_MOVING_AVERAGE if moving else lib.TN_OBSERVER_MIN_MAX,
        dtype=DTYPES.index(torch.int8 if low else torch.uint8),
        quant_min=low,
        quant_max=high,
        channels=channels,
        axis=1,
        symmetric=symmetric,
    )
    torch.testing.assert_close(ours[0], expected[0], rtol=1e-6, atol=0)
    assert ours[1].tolist() == expected[1].tolist()


@pytest.mark.parametrize("shape", [torch.clone, torch.relu, torch.exp, lambda values: values**3])
def test_a_histogram_rounds_as_well_as_pytorchs(shape):
    torch.manual_seed(0)
    values = shape(torch.randn(4, 50000))
    ours, theirs = (
        (torch.fake_quantize_per_tensor_affine(values, float(scale), int(zero_point), 0, 255) - values).norm()
        for scale, zero_point in observe(observer.HistogramObserver(), values, kind=lib.TN_OBSERVER_HISTOGRAM)
    )
    assert ours < 1.03 * theirs


# ---- ResNet-18, on the photographs that come with scikit-image ----


def crops(names):
    for name in names.split():
        image = Image.open(distribution("scikit-image").locate_file(f"skimage/data/{name}")).convert("RGB")
        for bleed, centre in ((0, 0.5), (0.12, 0), (0.25, 1)):
            pixels = np.asarray(ImageOps.fit(image, (224, 224), bleed=bleed, centering=(centre, centre))) / 255
            yield ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1).astype(np.float32)


@pytest.mark.parametrize("decomposed", [False, True])
def test_resnet18_keeps_its_logits_in_a_quarter_of_the_size(decomposed, tmp_path):
    samples = np.stack([*crops("astronaut.png coffee.png rocket.jpg brick.png coins.png ihc.png")])
    unseen = np.stack([*crops("chelsea.png motorcycle_left.png camera.png grass.png retina.jpg hubble_deep_field.jpg")])
    np.save(tmp_path / "samples.npy", samples)
    np.save(tmp_path / "unseen.npy", unseen)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    program = torch.export.export(model, (torch.tensor(samples[:2]),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program.run_decompositions() if decomposed else program, tmp_path / "model.pt2")

    subprocess.run([TOOL, "quantize", "model.pt2", "samples.npy", "-o", "small.zip"], cwd=tmp_path, check=True)
    subprocess.run([TOOL, "run", "small.zip", "unseen.npy", "-o", "logits.npy", "--optimize"], cwd=tmp_path, check=True)
    assert (tmp_path / "small.zip").stat().st_size < 0.255 * sum(each.nbytes for each in model.parameters())
    with torch.no_grad():
        expected, logits = model(torch.tensor(unseen)), torch.tensor(np.load(tmp_path / "logits.npy"))
    assert torch.cosine_similarity(logits, expected).min() > 0.999
    # These logits share a large offset, which alone would give a high cosine.
    assert torch.cosine_similarity(*(each - each.mean(1, keepdim=True) for each in (logits, expected))).min() > 0.98
