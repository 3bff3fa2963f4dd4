"""The model's sums, on programs small enough to count by hand."""

import importlib.util
import math

import jax
import numpy as np
import pytest

import jaxcl
from jaxcl import roofline
from jaxcl.models.cpu import plain_convolution
from jaxcl.pipeline.estimate import find_largest_batch

H100 = roofline.CARDS["h100"]
PROGRAM = """HloModule step

%sliced (a: f32[1000,1000000]) -> bf16[10,1000000] {
  %a = f32[1000,1000000]{1,0} parameter(0)
  %part = f32[10,1000000]{1,0} slice(%a), slice={[0:10], [0:1000000]}
  ROOT %half = bf16[10,1000000]{1,0} convert(%part), metadata={op_name="jit(step)/views/convert"}
}

%turn (b: s32[]) -> s32[] {
  %b = s32[] parameter(0)
  ROOT %next = s32[] add(%b, %b)
}

ENTRY %main (x: f32[1000,1000000], w: bf16[4096,8192], n: s32[]) -> s32[] {
  %x = f32[1000,1000000]{1,0} parameter(0)
  %w = bf16[4096,8192]{1,0} parameter(1)
  %n = s32[] parameter(2)
  %rows = bf16[10,1000000]{1,0} fusion(%x), kind=kLoop, calls=%sliced
  %gram = (bf16[4096,4096]{1,0}, s8[4194304]{0}) custom-call(%w, %w), \
custom_call_target="__cublas$gemm", backend_config={"lhs_contracting_dimensions":["1"]}
  %sum = s32[] all-reduce-start(%n), to_apply=%turn
  %summed = s32[] all-reduce-done(%sum)
  ROOT %loop = s32[] while(%summed), body=%turn, backend_config={"known_trip_count":{"n":"3"}}
}
"""


def test_each_kernel_takes_the_longest_of_its_traffic_its_products_and_a_launch():
    rows, gram, collective, *turns = roofline.launches_of(PROGRAM, H100)
    assert (rows.bytes, rows.flops, rows.path) == (60_000_000, 0, "jit(step)/views/convert")
    assert rows.seconds == pytest.approx(60e6 / 3e12)
    assert (gram.bytes, gram.flops) == (2 * 4096 * (8192 + 4096), 2 * 4096 * 4096 * 8192)
    assert gram.seconds == pytest.approx(gram.flops / 700e12)
    assert [kernel.is_collective for kernel in (gram, collective)] == [False, True]
    assert [turn.seconds for turn in turns] == [2e-6] * 3


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: x @ w, [(6, 50), (50, 7)]),
        (lambda x, w: plain_convolution(x, w, 1), [(2, 8, 8, 5), (1, 1, 5, 7)]),
    ],
)
def test_flops_are_xlas_own_count(function, shapes):
    compiled = jax.jit(function).lower(*(np.ones(shape, "f") for shape in shapes)).compile()
    launches = roofline.launches_of(compiled.as_text(), H100)
    assert sum(launch.flops for launch in launches) == compiled.cost_analysis()["flops"] > 0


@pytest.mark.parametrize(
    ("path", "scope"),
    [
        ("jit(step)/views/jit(views_of)/div", "views"),
        ("jit(step)/jvp(Network)/encoder/layer3_0/conv1/add", "encoder/layer3"),
        ("jit(step)/transpose(jvp(Network))/encoder/blocks_5/dot", "encoder/blocks, backward"),
        ("jit(step)/transpose(jvp(loss))/div;jit(step)/encoder/layer1_0/add", "loss, backward"),
        ("jit(step)/transpose(jvp(update))/reshape", "update"),
        ("", "other"),
    ],
)
def test_scopes(path, scope):
    assert roofline.scope_of(path) == scope


@pytest.mark.parametrize("first", [8, 256, 100_000])
@pytest.mark.parametrize(
    "share",
    [
        lambda size: 0.1 + size / 1500,
        lambda size: (size / 700) ** 2,
        lambda size: math.ceil(size / 100) / 9,
        lambda size: 0.99 + size / 700,
        lambda size: 2.0,
    ],
)
def test_the_largest_batch_fits_and_is_within_3_percent_of_a_full_search(share, first):
    largest = max((size for size in range(8, 5000, 8) if share(size) <= 1), default=0)
    found = find_largest_batch(share, first, 8)
    assert found % 8 == 0
    assert 0.97 * largest <= found <= largest


def test_a_line_is_found_in_few_compilations():
    tried = []
    find_largest_batch(lambda size: tried.append(size) or 0.1 + size / 1500, 256, 8)
    assert len(tried) <= 4


def test_cards_are_read_by_name_and_count():
    assert roofline.find_cards("H100x8") == (H100, 8)
    assert roofline.find_cards("t4") == (roofline.CARDS["t4"], 1)
    for wrong in ("h100x0", "h100x", "v100"):
        with pytest.raises(jaxcl.JaxclError, match="h100"):
            jaxcl.estimate("cifar10_simclr", wrong)


def test_a_missing_compiler_names_the_extra(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if "cuda" in name else find(name, *rest),
    )
    with pytest.raises(jaxcl.JaxclError, match=r'pip install "\.\[cuda\]"'):
        jaxcl.estimate("cifar10_simclr")


def test_the_program_replaces_no_other_file(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(jaxcl.JaxclError, match="holds something else"):
        jaxcl.estimate("cifar10_simclr", hlo=notes)
    assert notes.read_text() == "mine"
