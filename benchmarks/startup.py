"""How long commands take before they do any work."""

import os
import statistics
import subprocess
import sys
import tempfile
import time


def _run(*arguments: str) -> tuple[float, int]:
    """Gives the seconds that a command takes, and how many programs it compiles."""
    command, started = [sys.executable, "-m", "jaxcl", *arguments], time.perf_counter()
    environment = os.environ | {"JAX_EXPLAIN_CACHE_MISSES": "1"}
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, output.stderr.count("PERSISTENT COMPILATION CACHE MISS")


def times() -> dict[str, float]:
    found = {"--help, seconds": statistics.median(_run("--help")[0] for _ in range(9))}
    for name in ("first", "repeated"):
        with tempfile.TemporaryDirectory() as workdir:
            spent = _run("run", "quickstart", "--workdir", workdir, "--config.train.steps=20")
        found[f"{name} 20-step quickstart, seconds"], found[f"{name}, programs compiled"] = spent
    return found
