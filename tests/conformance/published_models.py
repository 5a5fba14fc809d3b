"""Recipes for models with their published weights, which are 1.2 GB in all."""

import timm
import torch
import transformers
from exports import Picked
from torch.export import Dim


def tokens(batch, length):
    ids = torch.randint(1000, 20000, (batch, length))
    mask = torch.ones_like(ids)
    mask[1:, length - 3 :] = 0
    return ids, mask


def resnet18():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    return model, [(torch.randn(batch, 3, 224, 224),) for batch in (2, 1)], ({0: Dim("batch")},)


def vit():
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Picked(model, ["pixel_values"], "logits"), [(torch.randn(1, 3, 224, 224),)], None


def distilbert():
    model = transformers.AutoModel.from_pretrained("distilbert/distilbert-base-uncased")
    sizes = {0: Dim("batch"), 1: Dim("length", max=512)}
    picked = Picked(model, ["input_ids", "attention_mask"], "last_hidden_state")
    return picked, [tokens(2, 32), tokens(1, 32), tokens(3, 11)], ((sizes, sizes),)


def gpt2():
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    sizes = {0: Dim("batch"), 1: Dim("length", max=1024)}
    picked = Picked(model, ["input_ids"], "logits", use_cache=False)
    return picked, [tokens(2, 16)[:1], tokens(1, 9)[:1]], ((sizes,),)


def whisper_encoder():
    model = transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder
    return Picked(model, ["input_features"], "last_hidden_state"), [(torch.randn(1, 80, 3000),)], None


PUBLISHED = [resnet18, distilbert, vit, gpt2, whisper_encoder]
