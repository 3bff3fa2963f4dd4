"""Runs jaxcl's command line in real processes, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np

from jaxcl.storage.run_folder import RunFolder

PATIENCE = 400  # Seconds; only a hang takes this long.
QUICK_LEASE = {"checkpoint.lease_seconds": 4}
# The map is the slowest part of a tiny run's report.
PROGRAM = """
import os, socket, sys
import jaxcl.cli, jaxcl.probes.diagnostics
jaxcl.probes.diagnostics.flat_map = lambda features: features[:, :2]
socket.gethostname = lambda name=socket.gethostname(): os.environ.get("MACHINE", name)
sys.exit(jaxcl.cli.main())
"""


def flags(settings):
    return [
        f"--config.{key}={json.dumps(v) if isinstance(v, list) else v}"
        for key, v in settings.items()
    ]


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


class Job:
    def __init__(self, *arguments, environment=None, cwd=None):
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-c", PROGRAM, *map(str, arguments)],
            env=os.environ | (environment or {}),
            stdout=self._output,
            stderr=subprocess.STDOUT,
            cwd=cwd,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def ends_with(self, code=None, words=""):
        """With no `code`, any failure will do."""
        found = self.process.wait(PATIENCE)
        assert found != 0 if code is None else found == code, self.output
        assert words in self.output, self.output

    def reaches(self, path):
        deadline = time.monotonic() + PATIENCE
        while not path.exists():
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.02)


@contextlib.contextmanager
def two_hosts(*arguments, environment=None, own=((), ()), folders=(None, None)):
    """Starts two processes with two devices each."""
    address = f"127.0.0.1:{free_port()}"
    environment = (environment or {}) | {
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COORDINATOR_BIND_ADDRESS": address,
    }
    joining = ["--coordinator", address, "--hosts", 2, "--host-timeout", 20, "--host"]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                Job(*arguments, *own[n], *joining, n, environment=environment, cwd=folders[n])
            )
            for n in (0, 1)
        ]


def assert_same_run(found, expected):
    """Compares two runs' losses and features, within the rounding of other devices."""
    rows = [
        [(r["step"], r["loss"]) for r in RunFolder(run).read_metrics()] for run in (found, expected)
    ]
    np.testing.assert_allclose(*rows, rtol=1e-3)
    for name in ("train/pre", "test/pre", "test/post", "train/pairs/post"):
        arrays = [np.load(run / "features" / f"{name}.npy") for run in (found, expected)]
        np.testing.assert_allclose(*arrays, atol=2e-3)
    assert (found / "report.html").exists()
    assert not list(found.rglob(".lease"))
