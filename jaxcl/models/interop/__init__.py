"""Weights under the names that timm, torchvision and transformers use."""
