"""Runs each measurement in a process of its own: frameworks share no memory or cache."""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.workloads import Workload

_FOLDER = "BENCHMARK_FOLDER"


class Call(NamedTuple):
    function: str  # MODULE:FUNCTION, in `benchmarks`.
    arguments: Sequence[Any] = ()
    environment: Mapping[str, str] = {}


class Job(contextlib.AbstractContextManager["Job"]):
    """Starts at once with empty caches, and stops at `wait_for_turn` until its result is wanted."""

    def __init__(self, call: Call) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        environment = dict.fromkeys(
            (_FOLDER, "JAXCL_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
            str(self._folder),
        )
        environment |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **call.environment}
        arguments = json.dumps(call.arguments, default=vars)
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", "benchmarks.isolate", call.function, arguments],
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def prepare(self, deadline: float) -> None:
        """Waits until the job is ready to be timed. One that is late is stopped."""
        while self._process.poll() is None and not (self._folder / "ready").exists():
            if time.monotonic() > deadline:
                return self._kill()
            time.sleep(0.1)
        return None

    def result(self, seconds: float) -> dict[str, Any]:
        """Gives the job its turn. A failure or a time-out gives `error`, the end of its log."""
        try:
            self._process.communicate(b"", max(0, seconds))
        except subprocess.TimeoutExpired:
            self._kill()
        if (self._folder / "result").exists():
            return json.loads((self._folder / "result").read_text())
        log = (self._folder / "log").read_text(errors="replace").strip()[-4000:]
        was_stopped = self._process.returncode == -signal.SIGKILL
        return {"error": f"{log}\nout of time" if was_stopped else log or "no output"}

    def __exit__(self, *_: object) -> None:
        self._kill()
        self._scratch.cleanup()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # Loader workers go too.
        self._process.wait()


def wait_for_turn() -> None:
    """Parts compilation, which jobs do side by side, from timing, which each does alone."""
    Path(os.environ[_FOLDER], "ready").touch()
    sys.stdin.read()


def _call(function: str, encoded: str) -> None:
    module, _, name = function.partition(":")
    arguments = [
        Workload(**value) if isinstance(value, dict) and "encoder" in value else value
        for value in json.loads(encoded)
    ]
    value = getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments)
    Path(os.environ[_FOLDER], "result").write_text(json.dumps(value))


if __name__ == "__main__":
    _call(*sys.argv[1:])
