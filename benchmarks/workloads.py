"""The SimCLR jobs that every contender runs, and what each reports."""

import dataclasses
import json
import resource
import sys

# The views and optimiser of lightly's CIFAR-10 benchmark; photos get SimCLR's blur too.
JITTER = (0.4, 0.4, 0.4, 0.1)
TEMPERATURE = 0.2
LEARNING_RATE = 0.06
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
HEAD_OUTPUT = 128


@dataclasses.dataclass(frozen=True)
class Workload:
    encoder: str
    data: str  # A folder: train.npz for 32 pixels, train/CLASS/*.JPEG for more.
    batch_size: int
    steps: int  # Timed, after `log_every` steps that warm up.
    log_every: int
    image_size: int = 32

    @property
    def from_files(self) -> bool:
        return self.image_size > 32

    @property
    def blur_probability(self) -> float:
        return 0.5 if self.from_files else 0.0

    @property
    def head_width(self) -> int:
        return 2048 if self.encoder == "resnet50" else 512

    def as_argument(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_argument(cls, text: str) -> "Workload":
        return cls(**json.loads(text))


def peak_host_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def speeds(workload: Workload, warm_up_seconds: float, timed_seconds: float) -> dict[str, float]:
    usual = timed_seconds * workload.log_every / workload.steps
    return {
        "images_per_second": workload.steps * workload.batch_size / timed_seconds,
        "compile_seconds": max(0, warm_up_seconds - usual),
    }
