"""The real step, through XLA's GPU compiler."""

import json
import os
import subprocess
import sys

import pytest

from jaxcl import roofline

pytestmark = pytest.mark.compiler

RESNET = {"train.batch_size": 256}
VIT = RESNET | {"model.encoder": "vit_small", "optimizer.name": "adamw"}


def python(*arguments):
    """Runs as a user would, without the settings that make the other tests quick."""
    usual = {name: value for name, value in os.environ.items() if name[:4] not in ("JAX_", "XLA_")}
    done = subprocess.run(
        [sys.executable, *arguments], env=usual, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def estimate(*arguments):
    return json.loads(
        python("-c", f"import jaxcl, json; print(json.dumps(jaxcl.estimate{arguments}))")
    )


@pytest.mark.parametrize(
    ("changes", "card", "gigabytes", "scratch_gib"),
    [
        pytest.param(RESNET, "h100", 142.9, 12.9, id="resnet-h100"),
        pytest.param(VIT, "h100", 102.2, 10.7, id="vit-h100"),
        pytest.param(RESNET | {"train.batch_size": 64}, "t4", 37.8, 3.3, id="resnet-t4"),
        pytest.param(VIT | {"train.batch_size": 64}, "t4", 52.3, 5.0, id="vit-t4"),
    ],
)
def test_traffic_and_memory_do_not_grow_by_a_tenth(changes, card, gigabytes, scratch_gib):
    found = estimate("imagenet_simclr", card, changes)
    sizes = found["step"]["bytes"] / 1e9, found["memory"]["scratch"] / 2**30
    # After a gain of a tenth, lower the figures above, so that it is kept too.
    assert sizes == pytest.approx((gigabytes, scratch_gib), rel=0.1)
    assert found["fits"]
    assert found["precision"] == {"h100": "bfloat16", "t4": "float16"}[card]


def test_grouped_batch_norm_leaves_eight_cards_few_collectives():
    changes = {"train.batch_size": 2048, "model.batch_norm_group": 64}
    found = estimate("imagenet_simclr", "h100x8", changes)
    assert 0 < found["collectives"] <= 10
    # He et al. count 3.8 billion multiply-adds, and torchvision's strides make them 4.1.
    assert found["step"]["flops"] == pytest.approx(256 * 2 * 3 * 2 * 4.1e9, rel=0.25)


def test_the_command_finds_a_batch_that_fits_and_keeps_the_program(tmp_path):
    program = tmp_path / "step.hlo"
    command = ("-m", "jaxcl", "estimate", "cifar10_small", "--on", "t4")
    printed = python(
        *command, "--config.train.batch_size=131072", "--largest-batch", "--hlo", str(program)
    )
    assert "It does not fit" in printed
    assert "They are not measured" in printed
    kernels = len(roofline.launches_of(program.read_text(), roofline.CARDS["t4"]))
    assert printed.splitlines()[-1].split()[:2] == ["total", f"{kernels:,}"]
    largest = int(printed.partition("fits is about ")[2].partition(".")[0].replace(",", ""))
    for batch_size, fits in ((largest, True), (largest * 11 // 80 * 8, False)):
        assert estimate("cifar10_small", "t4", {"train.batch_size": batch_size})["fits"] == fits
