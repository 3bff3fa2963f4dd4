"""A roofline model of a program that XLA has compiled for a GPU, which need not be present."""

from jaxcl.roofline.cards import CARDS, Card, find_cards
from jaxcl.roofline.compiler import absent_devices, compile_without_card
from jaxcl.roofline.costs import Launch, launches_of, scope_of

__all__ = [
    "CARDS",
    "Card",
    "Launch",
    "absent_devices",
    "compile_without_card",
    "find_cards",
    "launches_of",
    "scope_of",
]
