"""The cards that can be modelled."""

import re
from typing import NamedTuple

from jaxcl.runtime.errors import unknown


class Card(NamedTuple):
    name: str
    memory_bytes: int
    # What good kernels sustain: about 90% of the data sheet's bandwidth, and 70% of its FLOPs.
    bytes_per_second: float
    half_flops_per_second: float
    float32_flops_per_second: float
    # What the compiler needs besides. The defaults are Hopper's.
    compute_capability: tuple[int, int] = (9, 0)
    cores: int = 132
    fpus_per_core: int = 128
    threads_per_core: int = 2048
    shared_kib_per_core: int = 228
    shared_kib_per_block: int = 227
    cache_mib: int = 50
    clock_ghz: float = 1.98
    peak_bytes_per_second: float = 3352.32e9


CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", 84_942_979_072, 3e12, 700e12, 350e12),
    "h200": Card("NVIDIA H200", 150_754_820_096, 4.3e12, 700e12, 350e12)._replace(
        peak_bytes_per_second=4800e9
    ),
    "a100": Card("NVIDIA A100-SXM4-40GB", 42_298_834_944, 1.4e12, 220e12, 110e12)._replace(
        compute_capability=(8, 0),
        cores=108,
        fpus_per_core=64,
        shared_kib_per_core=164,
        shared_kib_per_block=163,
        cache_mib=40,
        clock_ghz=1.41,
        peak_bytes_per_second=1555.2e9,
    ),
    "t4": Card("Tesla T4", 15_828_320_256, 290e9, 45e12, 5.7e12)._replace(
        compute_capability=(7, 5),
        cores=40,
        fpus_per_core=64,
        threads_per_core=1024,
        shared_kib_per_core=64,
        shared_kib_per_block=64,
        cache_mib=4,
        clock_ghz=1.59,
        peak_bytes_per_second=320.064e9,
    ),
}


def find_cards(description: str) -> tuple[Card, int]:
    """Reads `h100` as one card, and `h100x8` as eight."""
    name, count = re.split(r"x(?=[1-9]\d*$)|$", description.lower(), maxsplit=1)
    if name not in CARDS:
        raise unknown("card", description, CARDS)
    return CARDS[name], int(count or 1)
