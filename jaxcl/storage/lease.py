"""Keeps a second job out of a folder, without letting a dead one block it.

The holder rewrites a small file in the folder four times a lease. On its own machine it also holds
a lock, which the kernel frees when it dies. Elsewhere, a file that stops changing has expired, so
no clocks need agree.
"""

import contextlib
import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from etils import epath

from jaxcl.runtime import hosts
from jaxcl.runtime.errors import BusyError, EveryHostError
from jaxcl.runtime.logs import logger
from jaxcl.storage.digests import digest
from jaxcl.storage.files import cache_home, is_remote, write_json

_RENEWALS = 4
_SURELY_EXPIRED_SECONDS = 900  # Beyond any difference between clocks.
_SHARING_ATTEMPTS = 20


class Lease:
    def __init__(self, folder: epath.Path, seconds: float) -> None:
        self._folder, self._path, self._seconds = folder, folder / ".lease", seconds
        self.token, self._looked_at = uuid.uuid4().hex, 0.0
        self._holder: dict[str, Any] | None = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Takes the lease on the leader, and checks that the other hosts see it."""
        with contextlib.ExitStack() as stack:
            self.token = hosts.on_leader(lambda: stack.enter_context(self._held_here()))
            if not all(hosts.gather(self._is_visible)):
                raise EveryHostError(
                    f"not every host sees {self._folder}: use gs:// or a shared file system"
                )
            yield

    def check(self, *, at_once: bool = True) -> None:
        """Raises if another job took over while this one stalled. A recent look may be enough."""
        if at_once or time.time() - self._looked_at > self._seconds:
            self._holder, self._looked_at = self._read(), time.time()
        if self._holder and self._holder["token"] != self.token:
            raise self._busy(self._holder)

    @contextlib.contextmanager
    def _held_here(self) -> Iterator[str]:
        place = self._folder if is_remote(self._folder) else os.path.realpath(self._folder)
        lock_path = cache_home() / "locks" / digest(socket.gethostname(), str(place))
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        with lock_path.open("a+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise self._busy(self._read()) from None
            lock.seek(0)
            self._await_expiry(dead=lock.read().split())
            lock.write(f"{self.token}\n")
            lock.flush()
            self._renew()
            done = threading.Event()
            renewer = threading.Thread(target=self._keep_renewing, args=(done,), daemon=True)
            renewer.start()
            try:
                yield self.token
            finally:
                done.set()
                renewer.join()
                with contextlib.suppress(BusyError, OSError):
                    self.check()
                    self._path.unlink(missing_ok=True)
                    lock.truncate(0)

    def _await_expiry(self, dead: list[str]) -> None:
        holder = self._read()
        if holder is None or holder["token"] in dead:
            return
        if time.time() - holder["renewed"] > holder["seconds"] + _SURELY_EXPIRED_SECONDS:
            return
        logger.info(
            f"Waiting up to {holder['seconds']:g} s to see if the job on {holder['host']} is alive"
        )
        deadline = time.monotonic() + holder["seconds"]
        while time.monotonic() < deadline:
            time.sleep(holder["seconds"] / 20)
            if (now := self._read()) is None:
                return
            if now != holder:
                raise self._busy(now)

    def _keep_renewing(self, done: threading.Event) -> None:
        while not done.wait(self._seconds / _RENEWALS):
            with contextlib.suppress(Exception):  # A bucket may fail once; the work notices more.
                self.check()
                self._renew()

    def _renew(self) -> None:
        holder = {"token": self.token, "host": socket.gethostname(), "process": os.getpid()}
        write_json(self._path, holder | {"renewed": time.time(), "seconds": self._seconds})

    def _is_visible(self) -> bool:
        for _ in range(_SHARING_ATTEMPTS):  # A network file system may lag.
            if (self._read() or {}).get("token") == self.token:
                return True
            time.sleep(self._seconds / _SHARING_ATTEMPTS)
        return False

    def _read(self) -> dict[str, Any] | None:
        try:
            return json.loads(self._path.read_bytes())
        except (FileNotFoundError, ValueError):  # A power cut may leave it empty.
            return None

    def _busy(self, holder: dict[str, Any] | None) -> BusyError:
        who = f" (process {holder['process']} on {holder['host']})" if holder else ""
        return BusyError(f"another job{who} is using {self._folder}: stop it, or choose another")
