"""When to save and when to stop, decided alike on every host."""

import collections
import contextlib
import signal
import threading
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxcl.runtime import devices, hosts

_DISPATCHES_AHEAD = 3  # Enough to keep the devices busy, and few enough to stop promptly.


class StopRequest(NamedTuple):
    signal: int  # That a host received, or 0.
    time_to_save: bool


class PreemptionHandler(contextlib.AbstractContextManager["PreemptionHandler"]):
    """Turns SIGTERM, Ctrl-C and the clock into requests. A second signal has its usual effect."""

    def __init__(self, mesh: Mesh, save_minutes: float | None) -> None:
        self._mesh, self._seconds = mesh, 60 * (save_minutes or np.inf)
        self._signal, self._saved_at = 0, time.monotonic()
        self._usual: dict[int, Any] = {}
        # A lone CPU gains nothing from a queue, and would hold scratch memory for it.
        is_lone_cpu = devices.first_device(mesh).platform == "cpu" and not hosts.are_several()
        self._ahead = 0 if is_lone_cpu else _DISPATCHES_AHEAD
        self._underway: collections.deque[tuple[Any, Any]] = collections.deque()

    def after(self, dispatched: Any) -> StopRequest:
        # Not before the first dispatch: while that compiles, there is nothing to save.
        if not self._usual and threading.current_thread() is threading.main_thread():
            self._usual = {
                n: signal.signal(n, self._receive) for n in (signal.SIGTERM, signal.SIGINT)
            }
        requests = np.array([self._signal, time.monotonic() - self._saved_at >= self._seconds], "i")
        if requests[1]:
            self._saved_at = time.monotonic()
        if hosts.are_several():  # The devices combine all hosts' requests, so none waits for them.
            each = np.tile(requests, (len(self._mesh.local_devices), 1))
            self._underway.append((dispatched, _strongest(devices.join_hosts(each, self._mesh))))
            requests = np.zeros_like(requests)
        else:
            self._underway.append((dispatched, 0))
        if len(self._underway) > self._ahead:
            requests = np.maximum(requests, jax.block_until_ready(self._underway.popleft())[1])
        return StopRequest(int(requests[0]), bool(requests[1]))

    def last_signal(self) -> int:
        """Gives any signal that came too late to be acted on."""
        return max(hosts.gather(lambda: self._signal))

    def _receive(self, number: int, _: object) -> None:
        self._signal = number
        self.__exit__()

    def __exit__(self, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@jax.jit
def _strongest(requests: jax.Array) -> jax.Array:
    return requests.max(axis=0)
