"""Encoders, or backbones: one family to a file."""
