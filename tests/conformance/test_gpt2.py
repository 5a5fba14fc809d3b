"""Compares the gpt2 example with the transformers library. It downloads GPT-2 and DistilGPT-2 (900 MB)."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import snapshot_download
from libtensor import LIBRARY, ROOT
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

PROGRAM = Path(LIBRARY).parents[1] / "bin/gpt2"
END = "<|endoftext|>"
TEXT = ROOT / "LICENSE"


def gpt2(command, *arguments, **options):
    flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]
    result = subprocess.run([PROGRAM, command, *arguments, *flags], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def greedy(model, ids, count):
    """Without a cache, and without stopping at the end of text."""
    with torch.no_grad():
        for _ in range(count):
            ids = [*ids, int(model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].argmax())]
    return ids


def download(name):
    return Path(
        snapshot_download(name, allow_patterns=["config.json", "model.safetensors", "vocab.json", "merges.txt"])
    )


@pytest.fixture(scope="module")
def published():
    return download("openai-community/gpt2")


@pytest.fixture(scope="module")
def tokenizer(published):
    return AutoTokenizer.from_pretrained(published)


# ---- The tokenizer ----

TEXTS = [
    "",
    "Hello, world! It's 1,234.50; they'LL say we've don't''s",
    "  two  spaces \t\n\n tabs\r\nand a tail   ",
    "\u00a0\u0085\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff's \x1c\x1f\x0b\x0c x",
    "naïve café e\u0301 Straße Ελληνικά Русский עברית العربية हिन्दी ไทย 日本語 한국어",
    "x² ½ Ⅻ ٣٤ \u3007 👩‍👩‍👧 🇳🇴 \U0010ffff",
    f"one{END}two {END} {END}{END}<|endoftext| <{END}>",
    "#version ## ####",
    "a" * 5001 + " " * 5001 + "ab" * 3000 + "=" * 3001 + "0" * 2001,
]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_tokens_of_a_prompt(published, tokenizer, text):
    assert [int(token) for token in gpt2("tokenize", published, prompt=text).split()] == tokenizer.encode(text)


def assert_same_tokens(folder, tokenizer, text, path):
    path.write_bytes(text.encode())
    ours = [int(token) for token in gpt2("tokenize", folder, text=path).split()]
    theirs = tokenizer.encode(text.replace("\r\n", "\n"))
    first = next((i for i, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]), None)
    assert first is None, ascii(tokenizer.decode(theirs[max(first - 5, 0) : first + 5]))
    assert len(ours) == len(theirs)


def scalar_values():
    return [chr(point) for point in range(sys.maxunicode + 1) if not 0xD800 <= point < 0xE000]


def test_tokens_of_random_text(published, tokenizer, tmp_path):
    draw, characters = random.Random(0), scalar_values()
    words = [tokenizer.decode([token]) for token in draw.sample(range(len(tokenizer)), 5000)]
    glue = [" ", "  ", "\n", "\r", "\t", "\u3000", "'", "'s", "'ll", "7", END]
    pools = [words, glue, characters[:256], characters[:0x3100], characters[:0x20000]]
    text = "".join(draw.choice(draw.choice(pools)) for _ in range(200_000))
    assert_same_tokens(published, tokenizer, text, tmp_path / "text")


def test_class_of_each_character(published, tokenizer, tmp_path):
    """The apostrophe joins a symbol, and otherwise the s. Planes past the fourth have no letters or numbers."""
    assert_same_tokens(published, tokenizer, "'s".join(scalar_values()[:0x33000]), tmp_path / "text")


def test_added_tokens(published, tmp_path):
    for name in ("config.json", "vocab.json", "merges.txt"):
        shutil.copy(published / name, tmp_path)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"[PAD]": 50257, "[PAD][X]": 50258, "é€": 50259}))
    text = f"a[PAD] [PAD][X][PAD][X café€ {END}"
    assert_same_tokens(tmp_path, AutoTokenizer.from_pretrained(tmp_path), text, tmp_path / "text")


def test_tokenizer_that_transformers_saved(published, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(published)
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.save_pretrained(tmp_path)
    assert not (tmp_path / "vocab.json").exists()
    assert_same_tokens(tmp_path, tokenizer, " [PAD]".join(TEXTS), tmp_path / "text")


# ---- The published models ----


@pytest.mark.parametrize("prompt", ["The meaning of life is", "日本語の文章は", f"Bye.{END}", ""])
@pytest.mark.parametrize("name", ["openai-community/gpt2", "distilbert/distilgpt2"])
def test_greedy_text(name, tokenizer, prompt):
    folder = download(name)
    model = AutoModelForCausalLM.from_pretrained(folder)
    ids = tokenizer.encode(prompt or END)
    new = model.generate(torch.tensor([ids]), max_new_tokens=31, do_sample=False, eos_token_id=None)[0, len(ids) :]
    assert gpt2("generate", folder, prompt=prompt, tokens=31, device="cpu") == prompt + tokenizer.decode(new)


def assert_same_training(folder, tokenizer, output, lr, steps=10, warmup=3, batch=2, context=8):
    """Returns the trained model of transformers."""
    options = {"steps": steps, "warmup": warmup, "batch": batch, "context": context, "lr": lr, "weight_decay": 0.1}
    log = gpt2(
        "train", folder, text=TEXT, output=output, dropout=0, in_order=True, log_every=1, device="cpu", **options
    )

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    groups = [{"params": [p for p in model.parameters() if p.dim() == dim]} for dim in (2, 1)]
    groups[1]["weight_decay"] = 0
    optimizer = torch.optim.AdamW(groups, lr=lr, weight_decay=0.1, fused=True)
    cosine = 0.55 + 0.45 * torch.cos(torch.pi * torch.arange(steps - warmup) / (steps - warmup))
    factors = [(step + 1) / warmup for step in range(warmup)] + cosine.tolist()
    sequences = torch.tensor(tokenizer.encode(TEXT.read_text())).unfold(0, context + 1, context)
    losses = []
    for factor, tokens in zip(factors, sequences.split(batch)[:steps], strict=True):
        for group in optimizer.param_groups:
            group["lr"] = lr * factor
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert [float(loss) for loss in re.findall(r"loss (\S+)", log)] == pytest.approx(losses, abs=1e-3)
    return model


def test_fine_tuning(published, tokenizer, tmp_path):
    theirs = assert_same_training(published, tokenizer, tmp_path / "tuned", lr=1e-4)
    ours = load_whole(tmp_path / "tuned")
    ids = torch.tensor([tokenizer.encode("Permission is hereby granted")])
    assert ours(ids, labels=ids).loss.item() == pytest.approx(theirs(ids, labels=ids).loss.item(), abs=1e-3)
    shutil.rmtree(tmp_path / "tuned")


def load_whole(folder):
    model, faults = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(faults.values())
    return model


# ---- Small models, whose tokens are bytes ----


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    gpt2("train", text=TEXT, output=folder, layers=1, width=32, context=32, steps=100, lr=0.01, device="cpu")
    return folder


@pytest.fixture(scope="module")
def byte_tokenizer(scratch):
    return AutoTokenizer.from_pretrained(scratch)


def test_transformers_loads_a_new_model(scratch, byte_tokenizer):
    assert byte_tokenizer.encode(f"é {END}") == [0xC3, 0xA9, 0x20, 256]
    expected = byte_tokenizer.decode(greedy(load_whole(scratch), list(b"THE"), 25))
    assert gpt2("generate", scratch, prompt="THE", tokens=25, device="cpu") == expected


def random_model(scratch, folder, dtype=torch.float32, max_shard_size="1GB", **changes):
    """Its weights are large, so that every option changes the text."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 257, "n_positions": 64, "n_embd": 24, "n_layer": 3, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**(sizes | changes), bos_token_id=256, eos_token_id=256))
    for parameter in model.parameters():
        parameter.detach().add_(torch.randn_like(parameter), alpha=0.4)
    model.to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(scratch / name, folder)
    return model.float().eval()


VARIANTS = [
    {},
    {"tie_word_embeddings": False},
    {"dtype": torch.float16},
    {"dtype": torch.bfloat16},
    {"max_shard_size": "20KB"},
    {"vocab_size": 320},
    {"n_inner": 17, "layer_norm_epsilon": 0.5},
    {"scale_attn_weights": False},
    {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True},
    *(
        {"activation_function": name}
        for name in ["gelu", "gelu_fast", "gelu_pytorch_tanh", "relu", "swish", "mish", "tanh"]
    ),
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_variants(scratch, byte_tokenizer, tmp_path, variant):
    model = random_model(scratch, tmp_path, **variant)
    expected = byte_tokenizer.decode(greedy(model, list(b"Once"), 60))
    assert gpt2("generate", tmp_path, prompt="Once", tokens=60, device="cpu") == expected
    assert_same_training(tmp_path, byte_tokenizer, tmp_path / "tuned", lr=1e-3)
    assert load_whole(tmp_path / "tuned").dtype == torch.float32


def test_old_files(scratch, byte_tokenizer, tmp_path):
    model = random_model(scratch, tmp_path)
    weights = model.transformer.state_dict() | {"lm_head.weight": model.lm_head.weight.detach().clone()}
    weights |= {"h.0.attn.bias": torch.ones(1, 1, 64, 64, dtype=torch.bool), "h.0.attn.masked_bias": torch.tensor(-1e4)}
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    expected = byte_tokenizer.decode(greedy(model, list(b"Once"), 20))
    assert gpt2("generate", tmp_path, prompt="Once", tokens=20, device="cpu") == expected

    weights["lm_head.weight"] += 1
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(AssertionError, match="tie_word_embeddings"):
        gpt2("generate", tmp_path)


@pytest.mark.parametrize("prompt", ["ab", "a prompt that is longer than the context"])
def test_past_the_context(scratch, byte_tokenizer, tmp_path, prompt):
    model = random_model(scratch, tmp_path, n_positions=9)
    ids = list(prompt.encode())
    window = ids[-9:]
    for _ in range(40):
        ids.append(greedy(model, window, 1)[-1])
        window = [*(window[-4:] if len(window) == 9 else window), ids[-1]]
    assert gpt2("generate", tmp_path, prompt=prompt, tokens=40, device="cpu") == byte_tokenizer.decode(ids)


def fixed_model(scratch, folder, logits):
    """Every step has these logits."""
    model = random_model(scratch, folder, tie_word_embeddings=False, n_layer=1)
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.copy_(torch.eye(24)[0])
        model.lm_head.weight[:, 0] = torch.tensor([logits.get(token, -1e4) for token in range(257)])
    model.save_pretrained(folder)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"sample": True}, [4, 3, 2, 1]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"temperature": 1e-300}, [1, 0, 0, 0]),
        ({"top_k": 3}, [4, 3, 2, 0]),
        ({"top_p": 0.6}, [4, 3, 0, 0]),
        ({"top_p": 0}, [1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [4, 3, 0, 0]),
    ],
    ids=str,
)
def test_sampling(scratch, tmp_path, options, weights):
    fixed_model(scratch, tmp_path, dict(zip(b"cadb", torch.tensor([4, 3, 2, 1]).log().tolist(), strict=True)))
    text = gpt2("generate", tmp_path, tokens=3000, device="cpu", **options)
    assert [letter in text for letter in "cadb"] == [weight > 0 for weight in weights]
    shares = [text.count(letter) / len(text) for letter in "cadb"]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.035)


def test_broken_characters_print_as_in_transformers(scratch, byte_tokenizer, tmp_path):
    """A seed draws the same positions among equal logits, so letters tell which bytes the other model drew."""
    edges = [0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    texts = []
    for tokens in (edges, b"abcdefghijklmnop"):
        fixed_model(scratch, tmp_path, dict.fromkeys(tokens, 0.0))
        texts.append(gpt2("generate", tmp_path, tokens=4000, top_k=16, device="cpu"))
    assert texts[0] == byte_tokenizer.decode([edges[ord(letter) - ord("a")] for letter in texts[1]])


# ---- Perplexity ----


def test_perplexity_is_that_of_transformers_and_int8_keeps_it(published, tokenizer):
    ids = torch.tensor([tokenizer(TEXT.read_text()).input_ids])
    with torch.no_grad():
        expected = AutoModelForCausalLM.from_pretrained(published)(ids, labels=ids).loss.exp().item()
    exact, rounded = (
        float(gpt2("evaluate", published, text=TEXT, context=1024, **flags).split()[1])
        for flags in ({}, {"int8": True})
    )
    assert exact == pytest.approx(expected, rel=1e-3)
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=0.01)
