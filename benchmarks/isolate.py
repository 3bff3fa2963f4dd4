"""Runs one measurement in a process of its own: frameworks share no device, memory or cache."""

import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.workloads import Workload


def measure(
    function: str,
    *arguments: Any,
    seconds: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Calls `benchmarks.MODULE:FUNCTION`. A failure or a time-out gives `{"error": ...}`."""
    with tempfile.TemporaryDirectory() as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log")
        encoded = [a.as_argument() if isinstance(a, Workload) else json.dumps(a) for a in arguments]
        cold = {
            "JAXCL_CACHE": scratch,
            "TORCHINDUCTOR_CACHE_DIR": scratch,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.isolate", function, str(result), *encoded],
                env={**os.environ, **cold, **(environment or {})},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            return {"error": f"no result within {seconds:.0f} s"}
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # Loader workers go too.
                process.wait()
        if not result.exists():
            return {"error": log.read_text().strip()[-2000:] or f"exit {process.returncode}"}
        return json.loads(result.read_text())


def _call(function: str, result: str, *encoded: str) -> None:
    module, _, name = function.partition(":")
    arguments = [Workload.from_argument(a) if '"encoder":' in a else json.loads(a) for a in encoded]
    value = getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments)
    Path(result).write_text(json.dumps(value))


if __name__ == "__main__":
    _call(*sys.argv[1:])
