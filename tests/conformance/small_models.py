"""Recipes for common architectures, in small configurations with random weights."""

import timm
import torch
import torchvision
import transformers as hf
from exports import Picked
from torch.export import Dim

AUTO = Dim.AUTO
LAYER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
TEXT = {**LAYER, "vocab_size": 50, "pad_token_id": 0}


def shaken(model):
    """New models have norms that do nothing and branches scaled to zero, which would hide mistakes."""
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(torch.rand_like(tensor) * 0.2 if tensor.dim() < 2 else torch.randn_like(tensor) * 0.05)
    return model.eval()


def vision(model, side=32, other_side=None):
    sizes = {0: AUTO, 2: AUTO, 3: AUTO} if other_side else {0: AUTO}
    cases = [(torch.randn(2, 3, side, side),), (torch.randn(3, 3, other_side or side, side),)]
    return shaken(model), cases, (sizes,)


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1, length - 2 :] = 0
    return torch.randint(3, 50, (batch, length)), mask


def text(config, kind=hf.AutoModel, **fixed):
    model = Picked(kind.from_config(config), ["input_ids", "attention_mask"], 0, **fixed)
    return shaken(model), [tokens(2, 7), tokens(3, 10)], (({0: AUTO, 1: AUTO},) * 2,)


def decoder(config):
    return text(config, hf.AutoModelForCausalLM, use_cache=False)


def translator(config):
    names = ["input_ids", "attention_mask", "decoder_input_ids"]
    model = Picked(hf.AutoModelForSeq2SeqLM.from_config(config), names, 0, use_cache=False)
    cases = [(*tokens(2, 7), tokens(2, 5)[0]), (*tokens(3, 10), tokens(3, 4)[0])]
    return shaken(model), cases, (({0: AUTO, 1: AUTO},) * 3,)


def pictures(config, kind=hf.AutoModel, side=32):
    model, cases, (sizes,) = vision(Picked(kind.from_config(config), ["pixel_values"], 0), side)
    return model, cases, ((sizes,),)


# ---- timm and torchvision ----


def convnext():
    return vision(timm.models.ConvNeXt(depths=(1, 0, 0, 1), dims=(8, 8, 8, 16), use_grn=True), 64, 96)


def swin():
    return vision(timm.models.SwinTransformer(32, 2, embed_dim=8, depths=(2, 1), num_heads=(1, 2), window_size=4))


def efficientnet_same_padding():
    return vision(timm.create_model("test_efficientnet", pad_type="same", num_classes=5), 33)


def nfnet():
    return vision(timm.create_model("test_nfnet", num_classes=5))


def levit():
    return vision(timm.models.Levit(64, embed_dim=(16, 32), key_dim=8, depth=(1, 1), num_heads=(2, 2)), 64)


def eva():
    return vision(timm.models.Eva(32, 8, embed_dim=16, depth=1, num_heads=2, use_rot_pos_emb=True, swiglu_mlp=True))


def mobilenet_v3():
    block = torchvision.models.mobilenetv3.InvertedResidualConfig
    blocks = [block(16, 3, 16, 16, True, "RE", 2, 1, 1), block(16, 5, 32, 16, True, "HS", 1, 1, 1)]
    return vision(torchvision.models.MobileNetV3(blocks, 32, 5), 32, 40)


def shufflenet():
    return vision(torchvision.models.ShuffleNetV2([2, 1, 1], [8, 8, 16, 16, 16], 5))


def densenet():
    return vision(torchvision.models.DenseNet(4, (2, 1), 8, num_classes=5))


def torchvision_vit():
    return vision(torchvision.models.VisionTransformer(32, 8, 1, 2, 16, 32, num_classes=5))


def torchvision_swin_v2():
    swin = torchvision.models.swin_transformer
    parts = {"block": swin.SwinTransformerBlockV2, "downsample_layer": swin.PatchMergingV2}
    return vision(swin.SwinTransformer([2, 2], 8, [2, 1], [1, 2], [4, 4], num_classes=5, **parts), 28)


# ---- transformers ----


def roberta():
    return text(hf.RobertaConfig(**TEXT), hf.AutoModelForSequenceClassification)


def deberta():
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8}
    return text(hf.DebertaV2Config(**TEXT, **relative))


def modernbert():
    return text(hf.ModernBertConfig(**TEXT | {"num_hidden_layers": 2}, local_attention=4))


def llama():
    return decoder(hf.LlamaConfig(**TEXT, num_key_value_heads=1, tie_word_embeddings=True))


def gemma2():
    return decoder(hf.Gemma2Config(**TEXT, num_key_value_heads=1, head_dim=8, sliding_window=4))


def mixtral():
    return decoder(hf.MixtralConfig(**TEXT, num_key_value_heads=1, num_local_experts=4))


def bloom():
    return decoder(hf.BloomConfig(vocab_size=50, hidden_size=16, n_layer=1, n_head=2))


def opt():
    return decoder(hf.OPTConfig(**TEXT, ffn_dim=32, word_embed_proj_dim=16))


def t5():
    return translator(hf.T5Config(vocab_size=50, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2))


def bart():
    sides = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    both = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in sides.items()}
    return translator(hf.BartConfig(vocab_size=50, d_model=16, **both))


def clip_text():
    return text(hf.CLIPTextConfig(**TEXT, eos_token_id=2, bos_token_id=1))


def dinov2():
    return pictures(hf.Dinov2Config(**LAYER, image_size=24, patch_size=8))


def segformer():
    stages = {"depths": [1, 1], "sr_ratios": [2, 1], "hidden_sizes": [8, 16], "num_attention_heads": [1, 2]}
    return pictures(hf.SegformerConfig(num_encoder_blocks=2, **stages), hf.AutoModelForSemanticSegmentation)


def wav2vec2():
    front = {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 16}
    model = Picked(hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**TEXT, **front)), ["input_values"], 0)
    return shaken(model), [(torch.randn(2, 400),), (torch.randn(3, 555),)], (({0: AUTO, 1: AUTO},),)


ARCHITECTURES = [
    convnext, swin, efficientnet_same_padding, nfnet, levit, eva, mobilenet_v3, shufflenet, densenet, torchvision_vit,
    torchvision_swin_v2, roberta, deberta, modernbert, llama, gemma2, mixtral, bloom, opt, t5, bart, clip_text, dinov2,
    segformer, wav2vec2,
]  # fmt: skip
