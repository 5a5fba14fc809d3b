"""The workloads of workloads.c and models.c, in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[], object]
Function = Callable[..., Tensor]


@dataclass(frozen=True)
class Variant:
    device: torch.device
    dtype: torch.dtype
    batch: int
    graph: bool
    wrap: Callable[[Function], Function]  # torch.compile, or nothing
    replicate: Callable[["Network"], "Network"] | None = None  # puts a network under DDP

    def randn(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, device=self.device)


@dataclass(frozen=True)
class Network:
    """The modules that own the parameters, and the function that runs them."""

    parts: nn.Module
    forward: Function


def sequence(*layers: nn.Module) -> Network:
    model = nn.Sequential(*layers)
    return Network(model, model)


def perceptron(*widths: int) -> list[nn.Module]:
    return [layer for pair in pairwise(widths) for layer in (nn.ReLU(), nn.Linear(*pair))][1:]


def small_cnn() -> Network:
    layers: list[nn.Module] = []
    for before, after in pairwise((1, 32, 64)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return sequence(*layers, nn.Flatten(), *perceptron(3136, 128, 10))


def lstm_classifier() -> Network:
    lstm, head = nn.LSTM(128, 256, num_layers=2, batch_first=True), nn.Linear(256, 10)
    return Network(nn.ModuleList([lstm, head]), lambda x: head(lstm(x)[0].select(1, -1)))


def normed_conv(before: int, after: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


def resnet18() -> Network:
    stem = nn.Sequential(normed_conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    bodies, skips = nn.ModuleList(), nn.ModuleList()
    for before, after in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)):
        stride = after // before
        bodies.append(nn.Sequential(normed_conv(before, after, 3, stride), nn.ReLU(), normed_conv(after, after, 3, 1)))
        skips.append(normed_conv(before, after, 1, stride) if stride > 1 else nn.Identity())
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))

    def forward(x: Tensor) -> Tensor:
        x = stem(x)
        for body, skip in zip(bodies, skips, strict=True):
            x = (body(x) + skip(x)).relu()
        return head(x)

    return Network(nn.ModuleList([stem, bodies, skips, head]), forward)


def gpt_block(width: int) -> nn.ModuleDict:
    mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))
    attention = {"norm": nn.LayerNorm(width), "qkv": nn.Linear(width, 3 * width), "out": nn.Linear(width, width)}
    return nn.ModuleDict({**attention, "mlp": mlp})


def remember(cache: Tensor, latest: Tensor, position: int) -> Tensor:
    cache.narrow(2, position, 1).copy_(latest)
    return cache.narrow(2, 0, position + 1)


def attend(block: nn.ModuleDict, x: Tensor, heads: int, cache: Tensor | None, position: int) -> Tensor:
    query, key, value = block.qkv(x).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    if cache is not None:
        key, value = remember(cache[0], key, position), remember(cache[1], value, position)
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=cache is None)
    return block.out(mixed.transpose(1, 2).flatten(2))


def gpt(vocabulary: int, context: int, width: int, heads: int, layers: int) -> Network:
    table, places = (nn.Parameter(torch.empty(rows, width).normal_(std=0.02)) for rows in (vocabulary, context))
    blocks, norm = nn.ModuleList(gpt_block(width) for _ in range(layers)), nn.LayerNorm(width)

    def forward(tokens: Tensor, caches: Tensor | None = None, position: int = 0) -> Tensor:
        x = functional.embedding(tokens, table) + places.narrow(0, position, tokens.size(1))
        for index, block in enumerate(blocks):
            x = x + attend(block, block.norm(x), heads, None if caches is None else caches[index], position)
            x = x + block.mlp(x)
        return functional.linear(norm(x), table).flatten(0, 1)

    return Network(nn.ModuleList([nn.ParameterList([table, places]), blocks, norm]), forward)


GPT2 = (50257, 1024, 768, 12, 12)


def chain(variant: Variant) -> Step:
    weight = torch.rand(variant.batch, dtype=variant.dtype, device=variant.device, requires_grad=True)

    def step() -> object:
        value = weight
        for _ in range(500):
            value = (value + weight).tanh()
        return torch.autograd.grad(value.sum(), weight)

    return step


def training(network: Network, inputs: Tensor, classes: int, variant: Variant) -> Step:
    mixed, tokens = variant.dtype.itemsize == 2, inputs.dtype == torch.int64
    dtype = torch.float32 if mixed else variant.dtype
    network.parts.to(variant.device, dtype)
    inputs = inputs.to(variant.device, torch.int64 if tokens else dtype)
    if inputs.dim() == 4:
        network.parts.to(memory_format=torch.channels_last)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    if variant.replicate:
        network = variant.replicate(network)
    targets = torch.randint(classes, (inputs.numel() if tokens else len(inputs),), device=variant.device)
    optimizer = torch.optim.AdamW(network.parts.parameters(), lr=1e-4, fused=True, capturable=variant.graph)
    loss_of = variant.wrap(lambda: functional.cross_entropy(network.forward(inputs), targets))

    def step() -> None:
        optimizer.zero_grad()
        if mixed:
            with torch.autocast(variant.device.type, variant.dtype, cache_enabled=not variant.graph):
                loss = loss_of()
        else:
            loss = loss_of()
        loss.backward()
        optimizer.step()

    return step


def classifier(make: Callable[[], Network], sample: tuple[int, ...], classes: int, variant: Variant) -> Step:
    return training(make(), torch.randn(variant.batch, *sample), classes, variant)


def language_model(shape: tuple[int, ...], length: int, variant: Variant) -> Step:
    return training(gpt(*shape), torch.randint(shape[0], (variant.batch, length)), shape[0], variant)


def decoding(variant: Variant) -> Step:
    vocabulary, _, width, heads, layers = GPT2
    network = gpt(*GPT2)
    network.parts.to(variant.device, variant.dtype).requires_grad_(False)
    token = torch.randint(vocabulary, (variant.batch, 1), device=variant.device)
    caches = variant.randn(layers, 2, variant.batch, heads, 128, width // heads)
    return variant.wrap(lambda: network.forward(token, caches, 64).argmax(1))


def operation(function: Function, columns: int, others: list[tuple[int, ...]], variant: Variant) -> Step:
    """The input has a row for each sample. An empty shape among `others` stands for the input's."""
    shape = (variant.batch, columns)
    return partial(variant.wrap(function), *(variant.randn(*(other or shape)) for other in [shape, *others]))


def gated_sum(x: Tensor, y: Tensor) -> Tensor:
    gate = torch.sigmoid(x * 1.5 + y)
    return torch.relu(((gate * x - 0.25).abs() + 2) * y) + x


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def linear_system(function: Function, small: bool, variant: Variant) -> Step:
    """The batch is the order of one large matrix, or the number of small ones."""
    shape = (variant.batch, 8, 8) if small else (variant.batch, variant.batch)
    dtype = torch.promote_types(variant.dtype, torch.float32)
    a, b = (torch.randn(shape, dtype=dtype, device=variant.device) for _ in range(2))
    if function is torch.linalg.cholesky_ex:
        a = a @ a.mT
        a.diagonal(0, -2, -1).add_(shape[-1])
    return partial(variant.wrap(function), *([a, b] if function is torch.linalg.solve_ex else [a]))


def transforms(length: int, variant: Variant) -> Step:
    dtype = torch.promote_types(variant.dtype, torch.complex64)
    return partial(variant.wrap(torch.fft.fft), torch.randn(variant.batch, length, dtype=dtype, device=variant.device))


def decomposition(function: Function, small: bool, variant: Variant) -> Step:
    shape = (variant.batch, 8, 8) if small else (variant.batch, variant.batch)
    dtype = torch.promote_types(variant.dtype, torch.float32)
    return partial(variant.wrap(function), torch.randn(shape, dtype=dtype, device=variant.device))


def per_sample(looped: bool, variant: Variant) -> Step:
    model = nn.Sequential(*perceptron(16, 64, 64, 4)).to(variant.device, variant.dtype)
    points, classes = variant.randn(variant.batch, 16), torch.randint(4, (variant.batch,), device=variant.device)

    def loss(parameters: dict[str, Tensor], point: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(torch.func.functional_call(model, parameters, point), target)

    def loop() -> list[Tensor]:
        parameters = list(model.parameters())
        losses = (functional.cross_entropy(model(x), y) for x, y in zip(points, classes, strict=True))
        return [
            torch.stack(each) for each in zip(*(torch.autograd.grad(one, parameters) for one in losses), strict=True)
        ]

    mapped = variant.wrap(torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0)))
    return loop if looped else partial(mapped, {k: v.detach() for k, v in model.named_parameters()}, points, classes)


WORKLOADS: dict[str, Callable[[Variant], Step]] = {
    "chain": chain,
    "mlp_tiny": partial(classifier, lambda: sequence(*perceptron(16, 64, 64, 4)), (16,), 4),
    "mlp": partial(classifier, lambda: sequence(*perceptron(784, 256, 128, 10)), (784,), 10),
    "cnn": partial(classifier, small_cnn, (1, 28, 28), 10),
    "lstm": partial(classifier, lstm_classifier, (64, 128), 10),
    "gpt_small": partial(language_model, (256, 256, 128, 4, 4), 256),
    "resnet18": partial(classifier, resnet18, (3, 224, 224), 1000),
    "gpt2": partial(language_model, GPT2, 64),
    "gpt2_decode": decoding,
    "matmul": partial(operation, torch.matmul, 2048, [(2048, 2048)]),
    "add": partial(operation, torch.add, 4096, [()]),
    "gelu": partial(operation, functional.gelu, 4096, []),
    "softmax": partial(operation, lambda x: x.softmax(1), 4096, []),
    "layer_norm": partial(operation, layer_norm, 4096, [(4096,), (4096,)]),
    "sum_dim0": partial(operation, lambda x: x.sum(0), 4096, []),
    "transpose": partial(operation, lambda x: x.t().contiguous(), 4096, []),
    "ten_ops": partial(operation, gated_sum, 4096, [()]),
    "ten_ops_eager": partial(operation, gated_sum, 4096, [()]),
    "chol": partial(linear_system, torch.linalg.cholesky_ex, False),
    "chol_batch": partial(linear_system, torch.linalg.cholesky_ex, True),
    "lu": partial(linear_system, torch.linalg.lu_factor_ex, False),
    "lu_batch": partial(linear_system, torch.linalg.lu_factor_ex, True),
    "solve": partial(linear_system, torch.linalg.solve_ex, False),
    "solve_batch": partial(linear_system, torch.linalg.solve_ex, True),
    "inv": partial(linear_system, torch.linalg.inv_ex, False),
    "inv_batch": partial(linear_system, torch.linalg.inv_ex, True),
    "fft_short": partial(transforms, 1024),
    "fft_prime": partial(transforms, 65537),
    "fft_long": partial(transforms, 2**20),
    "qr": partial(decomposition, torch.linalg.qr, False),
    "qr_batch": partial(decomposition, torch.linalg.qr, True),
    "svd": partial(decomposition, torch.linalg.svd, False),
    "svd_batch": partial(decomposition, torch.linalg.svd, True),
    "eigh": partial(decomposition, torch.linalg.eigh, False),
    "eigh_batch": partial(decomposition, torch.linalg.eigh, True),
    "eig": partial(decomposition, torch.linalg.eig, False),
    "eig_batch": partial(decomposition, torch.linalg.eig, True),
    "per_sample": partial(per_sample, False),
    "per_sample_loop": partial(per_sample, True),
    "gpt2_gpu": partial(language_model, GPT2, 1024),
    "resnet18_gpu": partial(classifier, resnet18, (3, 224, 224), 1000),
}
