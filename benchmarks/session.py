"""One invocation's options, time budget and results."""

import contextlib
import json
import math
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.isolate import Call, Job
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
        self, name: str, function: str, *arguments: Any, most_seconds: float = 3600
    ) -> dict[str, Any]:
        """Gives the result, or `{}` after a failure, which is saved and printed too."""
        with Job(Call(function, arguments)) as job:
            return self._finish(name, job, most_seconds)

    def measure_in_turns(
        self, calls: Mapping[str, Call], turn_seconds: float
    ) -> dict[str, dict[str, Any]]:
        """Lets all compile side by side, and then times each while the others sleep."""
        with contextlib.ExitStack() as stack:
            jobs = {name: stack.enter_context(Job(call)) for name, call in calls.items()}
            for job in jobs.values():
                job.prepare(self.deadline - turn_seconds * len(jobs))
            return {name: self._finish(name, job, 6 * turn_seconds) for name, job in jobs.items()}

    def _finish(self, name: str, job: Job, most_seconds: float) -> dict[str, Any]:
        result = self.results[name] = job.result(
            min(most_seconds, self.deadline - time.monotonic())
        )
        (self.out / f"{self.options.suite}.json").write_text(json.dumps(self.results, indent=1))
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
