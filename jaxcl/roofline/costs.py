"""The bytes, FLOPs and least time of each kernel that a compiled program launches.

A kernel takes the longest of its memory traffic, its matrix products and a launch. The model knows
nothing of caches, of how well a kernel is written, or of the links between cards.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxcl.roofline import hlo
from jaxcl.roofline.cards import Card
from jaxcl.roofline.hlo import Instruction, Program

_LAUNCH_SECONDS = 2e-6
_NO_KERNEL = re.compile(
    r"parameter|constant|tuple|get-tuple-element|bitcast|opt-barrier|after-all|add-dependency"
    r"|(partition|replica)-id|.*-done"
)
_COLLECTIVE = re.compile(r"all-(reduce|gather|to-all)|reduce-scatter|collective-permute")
_READS_PART = ("slice", "dynamic-slice", "gather")


class Launch(NamedTuple):
    name: str
    path: str  # JAX's named scopes, joined by slashes.
    bytes: int
    flops: int
    seconds: float
    is_collective: bool


def launches_of(text: str, card: Card) -> list[Launch]:
    """Lists a program's kernels in order, with a loop's once for each turn."""
    return list(_launches(hlo.parse(text), hlo.ENTRY, card))


def scope_of(path: str) -> str:
    """Names a part of the training step, such as `views` or `encoder/layer1, backward`."""
    path = path.partition(";")[0]  # Merged operations list all their paths.
    scopes = re.findall(r"\b(views|loss|update|head|predictor|classifier|encoder)\b", path)
    scope = scopes[-1] if scopes else "other"
    if stage := re.search(r"\bencoder/(?:\w*checkpoint/|remat\w*/)*(layer\d|blocks)_", path):
        scope = f"encoder/{stage[1]}"
    return f"{scope}, backward" if "transpose(" in path and scope != "update" else scope


def _launches(program: Program, computation: str, card: Card) -> Iterator[Launch]:
    for instruction in program[computation]:
        match instruction.opcode:
            case "while":  # A loop of unknown length counts once, which keeps the total a bound.
                turns = instruction.attribute(r'"known_trip_count":\{"n":"(\d+)"') or "1"
                (body,) = instruction.callees("body")
                yield from list(_launches(program, body, card)) * int(turns)
            case "call":
                yield from _launches(program, instruction.callees("to_apply")[0], card)
            case "conditional":
                names = instruction.callees("branch_computations")
                branches = (list(_launches(program, name, card)) for name in names)
                yield from min(branches, key=lambda branch: sum(k.seconds for k in branch))
            case opcode if not _NO_KERNEL.fullmatch(opcode):
                yield _launch(instruction, program, card)


def _launch(kernel: Instruction, program: Program, card: Card) -> Launch:
    inside = [part for name in kernel.callees("calls") for part in program[name]]
    if kernel.opcode == "fusion":
        read = sum(_bytes_read(part, inside) for part in inside if part.opcode == "parameter")
    else:
        read = sum(operand.nbytes for operand in set(kernel.operands))
    *results, last = kernel.results or [hlo.Array("u8", (0,))]
    is_workspace = bool(results) and last.dtype in ("s8", "u8") and len(last.shape) == 1
    moved = read + kernel.nbytes - is_workspace * last.nbytes
    flops = sum(map(_flops, (kernel, *inside)))
    is_float32 = flops > 0 and kernel.operands[0].results[0].dtype == "f32"
    rate = card.float32_flops_per_second if is_float32 else card.half_flops_per_second
    seconds = max(moved / card.bytes_per_second, flops / rate, _LAUNCH_SECONDS)
    # A fusion of several results has no scopes of its own.
    paths = (part.attribute(r'op_name="([^"]*/[^"]*)"') for part in (kernel, *reversed(inside)))
    is_collective = any(_COLLECTIVE.match(part.opcode) for part in (kernel, *inside))
    return Launch(kernel.name, next(filter(None, paths), ""), moved, flops, seconds, is_collective)


def _bytes_read(source: Instruction, fusion: list[Instruction]) -> int:
    def by(user: Instruction) -> int:
        if user.opcode == "bitcast":
            return _bytes_read(user, fusion)
        reads_part = user.opcode in _READS_PART and user.operands[0] is source
        return user.nbytes if reads_part else source.nbytes

    wanted = [by(user) for user in fusion if source in user.operands] or [source.nbytes]
    return min(sum(wanted), source.nbytes)


def _flops(instruction: Instruction) -> int:
    kind = instruction.attribute(r'custom_call_target="([^"]+)"') or instruction.opcode
    if not re.search(r"^dot$|cublas|^convolution$|cudnn\$conv|fmha", kind):
        return 0
    left, right, result = (part.results[0] for part in (*instruction.operands[:2], instruction))
    if "fmha" in kind:  # Two products forward, and five back.
        return 2 * (5 if "Backward" in kind else 2) * left.size * right.shape[1]
    if "conv" in kind:
        kernel, output = right, result
        if "BackwardInput" in kind:
            output = left
        elif "BackwardFilter" in kind:
            kernel, output = result, right
        features = kernel.shape[instruction.attribute(r"dim_labels=\w+_(\w+)->").index("o")]
        return 2 * output.size * kernel.size // features
    axes = re.findall(r"\d+", instruction.attribute(r'lhs_contracting_dim\w*\W+([\d,"]*)'))
    return 2 * result.size * math.prod(left.shape[int(axis)] for axis in axes)
