"""Makes the archive of what a release stores, with the numbers that the release itself computes.

Run it once, in an environment with the release and the versions in its launch/constraints.txt:

    python tests/released/make.py CHECKOUT FOLDER

CHECKOUT is the release's, for its docs. FOLDER must be new, and runs store its path.
"""

import importlib.metadata
import json
import os
import shutil
import signal
import sys
import tarfile
from pathlib import Path
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # Or the export would name source files.

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

import jaxcl
from jaxcl.runtime.errors import Stopped
from jaxcl.train.recorder import Recorder

STEPS_LEFT = 4  # An epoch is 3 steps, so the stop is inside one, and another follows.
SHARED = {
    "data.source": "images",
    "data.image_size": 8,
    "model.width": 1 / 8,
    "model.head_width": 16,
    "model.head_output": 8,
    "train.batch_size": 16,
    "train.steps": 24,
    "log.every_steps": 1,
    "log.tensorboard": False,  # Its files are named after the machine.
    "checkpoint.keep": 1,
    "features.batch_size": 8,
    "devices.count": 1,
}
GENTLE_SGD = {"optimizer.name": "sgd", "optimizer.learning_rate": 1e-3}
METHODS = {
    "simclr": {"method.name": "simclr", "optimizer.name": "adamw"},
    "byol": {
        "method.name": "byol",
        "method.predictor_width": 16,
        "optimizer.name": "lars",
        "optimizer.learning_rate": 1.0,
        "optimizer.trust_coefficient": 0.02,
    },
    "sacl_xd": {"method.name": "sacl_xd", "optimizer.name": "sgd", "optimizer.learning_rate": 0.02},
}
WORDS = ["?", "law", "court", "ward", "drug", "the", "a"]
BERT = {"vocabulary": 7, "width": 8, "depth": 2, "heads": 2, "feedforward": 16, "positions": 8}
ENCODERS = {
    "resnet50": {
        "model.width": 1 / 32,
        "model.stem": "large",
        "data.image_size": 64,
        # Until it has trained for a while, each step magnifies rounding twentyfold.
        "train.steps": 96,
        "optimizer.learning_rate": 0.03,
    },
    "vit_tiny": {"model.width": 1 / 16, "data.image_size": 16},
    "mobilenet_v3_small": {"model.width": 1 / 16, "data.image_size": 32},
    "bert": {
        "method.name": "simcse",
        "data.source": "texts.jsonl",
        "data.tokenizer": "tokenizer",
        "data.max_tokens": 8,
        **{f"model.bert.{name}": size for name, size in BERT.items()},
    },
}
RUNS = {name: SHARED | settings for name, settings in METHODS.items()}
RUNS |= {name: SHARED | GENTLE_SGD | {"model.encoder": name} | s for name, s in ENCODERS.items()}
SWEEP = SHARED | {"train.steps": 4, "sweep.grid.model.head": "none,mlp", "sweep.seeds": "0,1"}


def write_data():
    rng = np.random.default_rng(0)
    Path("images").mkdir()
    for split, count in {"train": 60, "test": 36}.items():
        labels = np.arange(count) % 3
        images = rng.integers(0, 200, (count, 8, 8, 3), dtype=np.uint8)
        images[np.arange(count), :, :, labels] += 40
        names = ["red", "green", "blue"]
        np.savez(f"images/{split}.npz", image=images, label=labels, label_names=names)

    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    Path("tokenizer").mkdir()
    tokenizer.save("tokenizer/tokenizer.json")
    rows = [
        {
            "text": " ".join([WORDS[1 + 2 * (row % 2)], *rng.choice(WORDS, 2 + row % 6)]),
            "label": ["lawyer", "nurse"][row % 2],
            "split": "train" if row < 60 else "test",
        }
        for row in range(72)
    ]
    Path("texts.jsonl").write_text("\n".join(map(json.dumps, rows)))


def pretrain_until_stopped(workdir, settings):
    log = Recorder.log

    def log_and_signal(self, step, values):
        log(self, step, values)
        if step + 1 == settings["train.steps"] - STEPS_LEFT:  # It stops after the next.
            signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(Recorder, "log", log_and_signal):
        try:
            jaxcl.pretrain({}, workdir, settings)
        except Stopped:
            return
    raise AssertionError(f"{workdir} did not stop")


def write_runs():
    for name, settings in RUNS.items():
        stopped, finished = Path("stopped", name), Path("finished", name)
        pretrain_until_stopped(stopped, settings)
        jaxcl.extract(stopped, out=Path("features", name))
        shutil.copytree(stopped, finished)
        jaxcl.run({}, finished, settings)


def write_audits():
    jaxcl.audit("finished/simclr", out="audits/description")
    runs = {head: sorted(Path().glob(f"sweep/runs/*{head}/seed*")) for head in ("none", "mlp")}
    jaxcl.audit(runs["none"], balanced=runs["mlp"], rare=["red"], out="audits/comparison")


def prune():
    """SimCLR's folders stay whole. Of the others' outcomes, only numbers to compare are kept."""
    for name in RUNS.keys() - {"simclr"}:
        shutil.rmtree(Path("finished", name, "checkpoints"))
        shutil.rmtree(Path("finished", name, "features", "train"))
        shutil.rmtree(Path("features", name, "train"))


def pack(archive):
    def anonymous(entry):
        if Path(entry.name).name in ("report.html", "views.png"):  # Large, and made again.
            return None
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(Path().iterdir()):
            packed.add(path, filter=anonymous)


def main(checkout, folder):
    archive = Path(__file__).resolve().with_name(f"{importlib.metadata.version('jaxcl')}.tar.xz")
    shutil.copytree(checkout / "docs", folder / "docs", ignore=shutil.ignore_patterns("figures"))
    shutil.copy(checkout / "README.md", folder)
    os.chdir(folder)
    Path("settings.json").write_text(json.dumps(RUNS | {"sweep": SWEEP}, indent=2))
    write_data()
    write_runs()
    jaxcl.probe("features/simclr")
    jaxcl.sweep({}, "sweep", SWEEP)
    write_audits()
    jaxcl.export("finished/simclr", "export/encoder.safetensors")
    prune()
    pack(archive)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
