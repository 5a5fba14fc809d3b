"""Recipes for small models that each use some features of torch.export."""

import importlib
import math

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

AUTO = Dim.AUTO


def model_of(forward, **members):
    model = type("Model", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(model, name, member)
    return model


def draws(*shapes):
    return [(torch.randn(shape),) for shape in shapes]


def writes():
    def forward(self, x, total):
        self.steps += 1
        self.history[1:] = self.history[:-1].clone()
        self.history[0] = x.mean()
        total.add_(x.sum(0), alpha=2)
        y = x.clone()
        y[:, 0] *= 2
        y[y > 1] = -1
        y.masked_fill_(x < -1, 3).clamp_(max=2.5).unsqueeze_(0).transpose_(0, 1)
        y[..., 1:3].zero_()
        mask = x > 0
        mask &= x < 1
        mask |= x < -1
        return y + self.steps, self.history.sum(), mask, torch.zeros(3, 3).fill_diagonal_(2).t_()

    model = model_of(forward, steps=nn.Buffer(torch.zeros(())), history=nn.Buffer(torch.zeros(3), persistent=False))
    return model, [(torch.randn(rows, 4), torch.ones(4)) for rows in (3, 5)], ({0: AUTO}, None)


def delay_line():
    def forward(self, x):
        self.previous.copy_(self.current)
        self.current.copy_(x)
        return self.previous[:1], self.previous + x

    model = model_of(forward, current=nn.Buffer(torch.ones(2)), previous=nn.Buffer(torch.zeros(2)))
    return model, draws(2, 2, 2), None


def training_mode():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(16, 2)]
    return nn.Sequential(*layers), draws((2, 3, 4, 4), (5, 3, 4, 4)), ({0: AUTO},)


def subgraphs():
    def forward(self, x):
        with torch.no_grad():
            scale = self.first(x).abs().mean()
            with torch.autocast("cpu", enabled=False):
                shift, other = x.sin() @ self.first.weight, x.shape[0] * 2
        with torch.autocast("cpu", torch.bfloat16):
            low = self.second(x.round())
            with torch.autocast("cpu", enabled=False):
                high = self.first(low.float())
            mixed = F.mse_loss(low, x)
        return self.first(x) * scale + shift + other, low, high, mixed

    second = nn.Linear(4, 4)
    second.weight.data, second.bias.data = torch.randint(-3, 4, (4, 4)).float(), torch.ones(4)
    return model_of(forward, first=nn.Linear(4, 4), second=second), draws((3, 4), (6, 4)), ({0: AUTO},)


def size_arithmetic():
    def forward(self, x):
        rows, columns = x.shape
        half = x[:, : (columns + 1) // 2]
        padded = F.pad(x, (0, -columns % 4))
        scaled = x / torch.sym_sqrt(columns) * (rows / columns) + torch.sym_max(rows, 4) - torch.sym_min(rows, 4) ** 2
        steps = torch.arange(math.trunc(columns * 1.5)) + torch.full((rows, 1), x.numel())
        pieces = x.split([1, columns - 1], 1)
        return half, padded.view(rows, -1, 4), scaled, steps, pieces[1], x.new_ones(columns, rows).tril(rows - 2), rows

    return model_of(forward), draws((3, 6), (5, 9)), ({0: AUTO, 1: AUTO},)


def related_sizes():
    def forward(self, x, y):
        return torch.cat([x, x, x[:1]]) + y

    size = Dim("size", min=2, max=8)
    cases = [(torch.randn(n, 2), torch.randn(2 * n + 1, 2)) for n in (3, 5)]
    return model_of(forward), cases, ({0: size}, {0: 2 * size + 1})


def values_decide_shapes():
    def forward(self, x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= 6)
        torch._assert_async(x.isfinite().all(), "x must be finite")
        positive = x[x > 0]
        return x.narrow(0, 0, n), positive * positive.shape[0], x.nonzero(), x * x.max().item()

    return model_of(forward), [(torch.randn(6), torch.tensor(n)) for n in (2, 5)], None


def other_inputs():
    def forward(self, pair, scale, mode, absent, flag, named):
        y = (pair[0] + pair[1]) * scale + self.constant + torch.tensor([1.0, 2.0, 3.0])
        return {"y": y if flag and mode == "sum" and absent is None else -y, "z": named["z"], "none": None, "n": 3}

    cases = [((torch.randn(3), torch.randn(3)), 0.5, "sum", None, True, {"z": torch.randn(2)}) for _ in range(2)]
    return model_of(forward, constant=torch.randn(3)), cases, None


def shared_storage():
    def forward(self, ids):
        return self.head(self.table(ids)) + self.row + self.columns.sum() + self.nothing.sum()

    table, head, block = nn.Embedding(5, 4), nn.Linear(4, 5, bias=False), torch.randn(3, 5)
    head.weight = table.weight
    views = {"block": nn.Buffer(block), "row": nn.Buffer(block[1]), "columns": nn.Buffer(block.t()[1:])}
    return (
        model_of(forward, table=table, head=head, nothing=nn.Buffer(torch.ones(0, 2)), **views),
        [(torch.tensor([1, 4]),)],
        None,
    )


def torch_layers():
    def forward(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(5)
        y = self.transformer(x, x, tgt_mask=mask, tgt_is_causal=True, src_key_padding_mask=x[..., 0] > 1)
        attended, weights = self.attention(y, y, y)
        return self.lstm(attended), self.gru(y)[0], weights, self.normed(y), self.spectral(y)

    members = {
        "transformer": nn.Transformer(8, 2, 1, 1, 16, batch_first=True),
        "attention": nn.MultiheadAttention(8, 2, batch_first=True),
        "lstm": nn.LSTM(8, 4, batch_first=True, bidirectional=True),
        "gru": nn.GRU(8, 4, batch_first=True),
        "normed": nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 2, 3, padding="same", padding_mode="circular")),
        "spectral": nn.utils.parametrizations.spectral_norm(nn.Linear(8, 3)),
    }
    return model_of(forward, **members).eval(), draws((2, 5, 8)), None


def image_functions():
    def forward(self, x):
        grid = F.affine_grid(x[:, 0, :2, :3], [x.shape[0], 4, 3, 3], align_corners=False)
        padded = [F.pad(x, (1, 2, 2, 1), mode) for mode in ("reflect", "replicate", "circular")]
        padded += [F.pad(x[0], (1, 2), "reflect"), F.pad(x[:, None], (1, 0, 0, 1, 1, 1), "replicate")]
        resized = [F.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear", "bicubic")]
        pooled = F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.adaptive_avg_pool2d(x, 4), F.adaptive_max_pool2d(x, 2)
        patches = F.fold(F.unfold(x, 2), 6, 2), F.pixel_shuffle(x, 2), F.grid_sample(x, grid, align_corners=False)
        return padded, resized, pooled, patches, self.layers(x), x.contiguous(memory_format=torch.channels_last)

    norms = nn.InstanceNorm2d(4, affine=True), nn.GroupNorm(2, 4), nn.LocalResponseNorm(2), nn.RMSNorm(13)
    layers = nn.Sequential(nn.ConvTranspose2d(4, 4, 3, 2), *norms, nn.PReLU(4), nn.Mish(), nn.Dropout2d(), nn.GLU(1))
    return model_of(forward, layers=layers).eval(), draws((2, 4, 6, 6), (3, 4, 6, 6)), ({0: AUTO},)


def tensor_functions():
    def forward(self, x, ids):
        converted = x.to(ids), x.to("cpu", torch.float64), x.type_as(ids), x.to(device=x.device), x.half().float()
        ordered = (
            *x.topk(2),
            *x.sort(stable=True),
            x.cumsum(1),
            x.argmax(),
            x.roll(1, 0),
            x.flip(1),
            torch.var_mean(x, 1),
        )
        picked = x[ids, ids], x[:, ids], F.one_hot(ids, 4), x.index_add(0, ids, x[:3]), x.gather(1, ids[None])
        spectrum = torch.fft.irfft(torch.fft.rfft(x) * 2j), torch.view_as_real(torch.polar(x.abs(), x))
        losses = F.cross_entropy(x[:3], ids), F.logsigmoid(x), F.normalize(x), F.embedding_bag(ids[None], x)
        others = (
            torch.einsum("ij,kj->ik", x, x),
            2**x,
            1 - x,
            ids // 2,
            ids % 2,
            ~(x > 0),
            torch.where(x > 0, 1, -math.inf),
        )
        made = torch.linspace(0, 1, 4), torch.eye(3), torch.meshgrid(ids, ids, indexing="xy"), x.repeat_interleave(2, 0)
        return converted, ordered, picked, spectrum, losses, others, made, x.unbind(1), x.chunk(3), torch.cdist(x, x)

    return model_of(forward), [(torch.randn(4, 4), torch.tensor([2, 0, 3]))], None


def guarded_sizes():
    def forward(self, pair, count):
        x = pair["x"]
        if x.shape[0] % 3 == 1 and x.shape[0] * 2 > x.shape[1] + count:
            return x[:count] + 1
        return x - 1

    cases = [({"x": torch.randn(rows, 3)}, count) for rows, count in ((4, 2), (7, 3))]
    return model_of(forward), cases, ({"x": {0: AUTO, 1: AUTO}}, AUTO)


def many_pieces():
    def forward(self, x):
        pieces = x.split([1, 2] * 9 + [x.shape[0] - 27])
        torch.atan2(pieces[0], pieces[2], out=pieces[4])
        return pieces, x.t().as_strided((2, 2), (1, 3)), torch.permute_copy(x, (1, 0)), torch.ones(2, 3).resize_(5)

    return model_of(forward), draws((30, 2), (33, 2)), ({0: AUTO},)


def linear_algebra():
    def forward(self, x):
        square = x @ x.T + torch.eye(3)
        u, s, vh = torch.linalg.svd(x, full_matrices=False)
        torch._check_tensor_all(square.diagonal() > 0)
        solved = torch.linalg.solve(square, x), square.inverse(), torch.linalg.cholesky(square), square.det()
        return solved, *square.slogdet(), torch.linalg.eigvalsh(square), u * s @ vh, self.bilinear(x, square)

    return model_of(forward, bilinear=nn.Bilinear(4, 3, 2)), draws((3, 4)), None


def inner_forms():
    def forward(self, x):
        aten = torch.ops.aten
        attended = aten._scaled_dot_product_flash_attention_for_cpu(x, x, x, is_causal=True, scale=0.5)[0]
        convolved = aten._convolution(x, self.weight, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, *[False] * 4)
        padded = aten.reflection_pad2d(x, [1, 0, 2, 1]), aten.replication_pad3d(x, [1, 0, 2, 1, 0, 1])
        made = aten.empty_permuted([2, 3], [1, 0]).fill_(2), aten._weight_norm_interface(x, x[:, :1, :1, :1] + 1)[0]
        return attended, convolved, padded, made, x.unsafe_chunk(2), torch.slice_copy(x, 1, 1), aten._safe_softmax(x, 1)

    return model_of(forward, weight=nn.Parameter(torch.randn(1, 2, 3, 3))), draws((2, 2, 4, 4)), None


def quantized():
    def forward(self, x):
        ops, scales, zeros = torch.ops.quantized_decomposed, self.scales, torch.zeros(2, dtype=torch.int32)
        per_tensor, per_channel = (0.02, 3, -128, 127, torch.int8), (scales, zeros.long(), 0, -127, 127, torch.int8)
        rounded = ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *per_tensor), *per_tensor)
        faked = torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 255)
        faked_rows = torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -8, 7)
        return F.linear(rounded, ops.dequantize_per_channel(self.weight, *per_channel)), faked, faked_rows

    importlib.import_module("torch.ao.quantization.fx._decomposed")
    weight = nn.Buffer(torch.randint(-127, 128, (2, 3), dtype=torch.int8))
    return model_of(forward, weight=weight, scales=nn.Buffer(torch.tensor([0.1, 0.3]))), draws((2, 3)), None


def branches():
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda y: self.layer(y).sin(), lambda y: y.cos(), (x,))

    return model_of(forward, layer=nn.Linear(3, 3)), [(torch.ones(2, 3),), (-torch.ones(2, 3),)], None


FEATURES = [
    writes, training_mode, subgraphs, size_arithmetic, related_sizes, values_decide_shapes, other_inputs,
    shared_storage, torch_layers, image_functions, tensor_functions, guarded_sizes, many_pieces, linear_algebra,
    inner_forms, quantized, branches, delay_line,
]  # fmt: skip
