"""One invocation's options, time budget and results."""

import json
import math
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.isolate import measure
from jaxcl.report.tables import as_text


class Session:
    def __init__(self, options: Namespace) -> None:
        self.options, self.out = options, Path(options.out).absolute()
        self.results: dict[str, Any] = {}
        self.deadline = math.inf
        self.out.mkdir(parents=True, exist_ok=True)

    def folder(self, option: str) -> str:
        if (path := getattr(self.options, option)) is None:
            raise SystemExit(f"this suite needs --{option} FOLDER")
        return str(Path(path).absolute())

    def measure(
        self,
        name: str,
        function: str,
        *arguments: Any,
        most_seconds: float = 3600,
        environment: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Gives the result, or `{}` after a failure, which is saved and printed too."""
        seconds = max(0, min(most_seconds, self.deadline - time.monotonic()))
        result = measure(function, *arguments, seconds=seconds, environment=environment)
        self.results[name] = result
        (self.out / f"{self.options.suite}.json").write_text(json.dumps(self.results, indent=2))
        if "error" in result:
            print(f"{name} failed: {result['error'].splitlines()[-1]}", flush=True)
            return {}
        return result

    def show(self, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        table = [[_cell(value) for value in row] for row in (header, *rows)]
        print(f"\n{title}\n{as_text(table)}", flush=True)


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "–" if math.isnan(value) else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
