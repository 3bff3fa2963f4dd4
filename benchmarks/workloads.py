"""The SimCLR jobs that every contender runs, and how each is timed."""

import dataclasses
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

# The views and optimiser of lightly's CIFAR-10 benchmark. Photos get SimCLR's blur too.
JITTER = (0.4, 0.4, 0.4, 0.1)
TEMPERATURE = 0.2
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
HEAD_OUTPUT = 128
WINDOWS = 5  # Timed, after one that warms up.
RANDOM_BATCHES = 8
SWITCHES = ("fused_attention", "folded_batch_norm", "indexed_pooling", "patched_stem", "cublas")
PLAIN, TUNED = ({f"kernels.{switch}": is_on for switch in SWITCHES} for is_on in (False, True))


@dataclasses.dataclass(frozen=True)
class Workload:
    encoder: str
    batch_size: int
    window: int  # Steps between two readings of the clock.
    image_size: int = 32
    data: str | None = None  # train.npz for 32 pixels, train/CLASS/*.JPEG for more; or random.
    on_gpu: bool = False  # Then no contender may fall back on the CPU.

    @property
    def is_photos(self) -> bool:
        return self.image_size > 32

    @property
    def stored_size(self) -> int:
        return round(self.image_size * 10 / 7) if self.is_photos else self.image_size

    @property
    def blur_probability(self) -> float:
        return 0.5 if self.is_photos else 0.0

    @property
    def head_width(self) -> int:
        return 2048 if self.is_photos else 512

    @property
    def optimizer(self) -> tuple[str, float]:
        """Gives its name and rate."""
        return ("adamw", 1e-4) if self.encoder.startswith("vit") else ("sgd", 0.06)

    def images(self) -> np.ndarray:
        if self.data:
            return np.load(f"{self.data}/train.npz")["image"]
        return random_pictures(RANDOM_BATCHES * self.batch_size, self.stored_size)


def random_pictures(count: int, side: int) -> np.ndarray:
    """Gives blots of colour, which differ as photos do. A card multiplies zeros faster."""
    blots = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8)
    return np.stack(
        [Image.fromarray(blot).resize((side, side), Image.Resampling.BILINEAR) for blot in blots]
    )


def peak_host_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def time_windows(take_window: Callable[[], object]) -> list[float]:
    """Gives each call's seconds, the warm-up's first. A call must wait for its device."""
    seconds = []
    for _ in range(1 + WINDOWS):
        started = time.perf_counter()
        take_window()
        seconds.append(time.perf_counter() - started)
    return seconds


def speeds(seconds: Sequence[float], steps: int, batch_size: int) -> dict[str, float]:
    """Sums up windows of `steps` steps by their median, without the first."""
    warm_up, *timed = seconds
    usual = statistics.median(timed)
    return {
        "images_per_second": steps * batch_size / usual,
        "step_ms": 1000 * usual / steps,
        "spread": (max(timed) - min(timed)) / usual,
        "warm_up_seconds": max(0, warm_up - usual),
    }
