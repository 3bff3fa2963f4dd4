"""What each suite for the CPU measures, and the table that it prints."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from benchmarks.session import Session
from benchmarks.workloads import Workload

__all__ = [
    "audit",
    "commands",
    "cpu",
    "probes",
    "scale",
    "slimming",
    "startup",
    "stream",
    "views",
]

GIB = 2**30
_CONTENDERS = {
    "jaxcl": "ours:train",
    "(a) lightly": "peer_lightly:train",
    "(b) tuned PyTorch": "peer_torch:train",
    "(b) without views": "peer_torch:train_without_views",
}


def cpu(session: Session) -> None:
    """Whole training steps of three encoders, beside both peers."""
    data = session.folder("cifar10")
    for workload in (
        Workload("small", batch_size=256, window=8, data=data),
        Workload("resnet20", batch_size=128, window=4, data=data),
        Workload("resnet18", batch_size=64, window=2, data=data),
    ):
        _compare(session, workload)


def views(session: Session) -> None:
    """Augmentation alone, beside kornia and lightly."""
    workload = Workload("small", 256, window=8, data=session.folder("cifar10"))
    functions = {name: f"views:{name}" for name in ("ours", "with_kornia", "with_lightly")}
    rates = {n: session.measure(n, f, workload).get("rate", math.nan) for n, f in functions.items()}
    rows = [[name, rate, rates["ours"] / rate] for name, rate in rates.items()]
    session.show("Views of 32 pixels", ["contender", "views/s", "jaxcl's lead"], rows)


def stream(session: Session) -> None:
    """Reading photos alone: checking, decoding, and the cache."""
    rates = session.measure("stream", "scale:stream", session.folder("photos"))
    session.show("Photos stored at up to 320 pixels", ["pass", "images/s"], list(rates.items()))


def probes(session: Session) -> None:
    """The linear probe and kNN, beside scikit-learn."""
    for probe in ("linear", "knn"):
        found = {
            name: session.measure(
                f"{name} {probe}", f"probes:{name}_{probe}", session.folder("features")
            )
            for name in ("jaxcl", "sklearn")
        }
        rows = [[name, *result.values()] for name, result in found.items() if result]
        session.show(probe, ["contender", *(found["jaxcl"] or found["sklearn"])], rows)


def scale(session: Session) -> None:
    """The loss at 32,768 pairs; extraction and probes on --rows × 2,048 features."""
    found = {
        "loss": session.measure("loss", "scale:loss", 256 if session.options.toy else 32_768),
        **{
            stage: session.measure(stage, f"scale:{stage}", str(session.out / "scale"), *arguments)
            for stage, arguments in {
                "prepare": (session.folder("cifar10"), session.options.rows),
                "extract": (),
                "probe": (),
                "clean_up": (),
            }.items()
        },
    }
    rows = [[stage, key, value] for stage, result in found.items() for key, value in result.items()]
    session.show(f"{session.options.rows:,} rows", ["stage", "measure", "value"], rows)


def startup(session: Session) -> None:
    """`jaxcl --help`, and a first and a repeated short run."""
    found = session.measure("startup", "startup:times")
    session.show("Start-up", ["measure", "value"], list(found.items()))


def commands(session: Session) -> None:
    """Every command on --rows examples, from the command line and from Python."""
    found = session.measure(
        f"{session.options.rows} rows", "commands:seconds", session.options.rows
    )
    rows = [[name, *times] for name, times in found.items()]
    session.show("Seconds", ["command", "command line", "Python"], rows)


def audit(session: Session) -> None:
    """RH between two encoders' --rows embeddings of width 512, in 1,000 classes."""
    found = session.measure("audit", "commands:large_audit", session.options.rows, 512, 1000, False)
    session.show("Seconds", list(found), [list(found.values())])


def slimming(session: Session) -> None:
    """A SACL-XD step at 4x-1x, on gathered slices and with masks."""
    size = (8, 1) if session.options.toy else (session.options.batch_size, session.options.steps)
    methods = {"gathered": "sacl_xd", "masked": "benchmarks.slimming:Masked"}
    rates = {
        name: _rate(session.measure(name, "slimming:step_rate", method, *size))
        for name, method in methods.items()
    }
    rows = [[name, rate, rate / rates["masked"]] for name, rate in rates.items()]
    session.show("SACL-XD, ResNet-20 at 4x-1x", ["slim network", "images/s", "lead"], rows)


def _rate(result: Mapping[str, Any]) -> float:
    return result.get("images_per_second", math.nan)


def _compare(session: Session, workload: Workload) -> None:
    title = f"{workload.encoder}, {workload.image_size} pixels, batch {workload.batch_size}"
    session.results[title] = dataclasses.asdict(workload)
    work = session.measure(f"{title}: work", "torch_common:measure_work", workload)
    seconds_an_image = (
        work["flops_per_image"] / work["matrix_flops_per_second"] if work else math.nan
    )
    found = {
        name: session.measure(f"{title}: {name}", function, workload)
        for name, function in _CONTENDERS.items()
    }
    rates = {name: _rate(result) for name, result in found.items()}
    rows = [
        [
            name,
            rates[name],
            next(iter(rates.values())) / rates[name],
            result.get("peak_bytes", math.nan) / GIB,
            float(result.get("warm_up_seconds", math.nan)),
            rates[name] * seconds_an_image,
        ]
        for name, result in found.items()
    ]
    header = [
        "contender",
        "images/s",
        "jaxcl's lead",
        "peak GiB",
        "compile s",
        "share of matrix rate",
    ]
    session.show(f"{title}, on the CPU", header, rows)
