"""The same encoders as jaxcl's, in PyTorch."""

import itertools
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torchvision.models import resnet


def make_encoder(name: str, image_size: int, tuned: bool = False) -> tuple[nn.Module, int]:
    """Gives the output's width too. Unless it is `tuned`, each is its library's own."""
    if name == "small":
        stages = ((3, 32, 1), (32, 64, 2), (64, 128, 2), (128, 128, 2))
        return _pooled([nn.Sequential(*_conv_norm(*stage), nn.ReLU(True)) for stage in stages]), 128
    if name == "resnet20":
        layers: list[nn.Module] = [*_conv_norm(3, 16, 1), nn.ReLU(True)]
        for before, after in itertools.pairwise([16] * 4 + [32] * 3 + [64] * 3):
            stride = after // before
            shortcut = nn.Sequential(*_conv_norm(before, after, 2, 1)) if stride > 1 else None
            layers.append(resnet.BasicBlock(before, after, stride, shortcut))
        return _pooled(layers), 64
    if name.startswith("vit"):
        import timm

        model = timm.create_model(f"{name}_patch16_224", img_size=image_size, num_classes=0)
        return TunedViT(model) if tuned else model, model.num_features
    model = getattr(resnet, name)()
    if image_size <= 64:
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    width, model.fc = model.fc.in_features, nn.Identity()
    return model, width


class TunedViT(nn.Module):
    """Runs timm's ViT as jaxcl would: a half-precision stream, and a last block for one token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        model, (count, _, side, _) = self.model, images.shape
        patches = images.reshape(count, 3, side // 16, 16, side // 16, 16).permute(0, 2, 4, 1, 3, 5)
        embed = model.patch_embed.proj
        x = functional.linear(patches.reshape(count, -1, 768), embed.weight.flatten(1), embed.bias)
        x = (torch.cat([model.cls_token.expand(count, -1, -1), x], 1) + model.pos_embed).to(x.dtype)
        for block in model.blocks:
            qkv = block.attn.qkv(block.norm1(x)).unflatten(2, (3, block.attn.num_heads, -1))
            query, key, value = (part.transpose(1, 2) for part in qkv.unbind(2))
            if block is model.blocks[-1]:
                x, query = x[:, :1], query[:, :, :1]
            mixed = functional.scaled_dot_product_attention(query, key, value)
            x = x + block.attn.proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.norm2(x))
        return model.norm(x[:, 0])


def _conv_norm(before: int, after: int, stride: int, size: int = 3) -> list[nn.Module]:
    return [nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)]


def _pooled(layers: list[Any]) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
