"""Reads the text of a compiled program."""

import dataclasses
import math
import re
from typing import NamedTuple

_ARRAY = re.compile(r"\b(pred|bf16|[fsu]\d+\w*)\[([\d,]*)\]")
_NAME = r"%([\w.\-]+)"
_INSTRUCTION = re.compile(rf"\s+(?:ROOT )?{_NAME} = (.+?) ([a-z][\w\-]*)\(([^)]*)\)(.*)")
_COMPUTATION = re.compile(rf"(ENTRY )?{_NAME} \(.*\{{")
ENTRY = ""


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return self.size * (int(bits[0]) if bits else 8) // 8


@dataclasses.dataclass(eq=False)
class Instruction:
    name: str
    opcode: str
    results: list[Array]
    operands: list["Instruction"]
    attributes: str

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.results)

    def attribute(self, pattern: str) -> str:
        """Gives the pattern's one group, or nothing."""
        return found[1] if (found := re.search(pattern, self.attributes)) else ""

    def callees(self, attribute: str) -> list[str]:
        return re.findall(_NAME, self.attribute(rf"\b(?:{attribute})=(\{{[^}}]*|[^ ]*)"))


type Program = dict[str, list[Instruction]]


def parse(text: str) -> Program:
    """Gives each computation's instructions by its name, and the main one's under `ENTRY`."""
    computations: dict[str, dict[str, Instruction]] = {}
    for line in text.splitlines():
        if opened := _COMPUTATION.fullmatch(line):
            current = computations[ENTRY if opened[1] else opened[2]] = {}
        elif computations and (found := _INSTRUCTION.fullmatch(line)):
            name, types, opcode, arguments, attributes = found.groups()
            results = [
                Array(dtype, tuple(map(int, re.findall(r"\d+", sizes))))
                for dtype, sizes in _ARRAY.findall(types)
            ]
            operands = [current[operand] for operand in re.findall(_NAME, arguments)]
            current[name] = Instruction(name, opcode, results, operands, attributes)
    return {name: list(instructions.values()) for name, instructions in computations.items()}
