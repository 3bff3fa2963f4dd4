"""A split's examples as arrays for the network, whether they are images or texts."""

from jaxcl.data.dataset import Split
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources.text import Tokens

type Inputs = Pixels | Tokens


def for_training(split: Split, settings: DataSettings) -> Inputs:
    if split.tokens is not None:
        return Tokens(split, split.tokens)
    return Pixels.for_training(split, settings)


def for_evaluation(split: Split, settings: DataSettings) -> Inputs:
    if split.tokens is not None:
        return Tokens(split, split.tokens)
    return Pixels.for_evaluation(split, settings)
