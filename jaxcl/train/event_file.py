"""TensorBoard's file of events.

tensorboardX's `SummaryWriter` queues events behind semaphores, of which Python warns when a run is
killed. A few numbers at each log point need no queue.
"""

import importlib
import sys
import time
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from etils import epath


class EventFile:
    def __init__(self, folder: epath.Path, start: int) -> None:
        """Begins a new file. TensorBoard then drops what older ones hold after step `start`."""
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = _tensorboardx("event_file_writer").EventsWriter(str(folder / "events"))
        self._protos = _tensorboardx("proto.event_pb2")
        if start:
            self._write(start + 1, session_log={"status": self._protos.SessionLog.START})

    def write(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [{"tag": name, "simple_value": value} for name, value in values.items()]
        self._write(step, summary={"value": scalars})

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(self._protos.Event(wall_time=time.time(), step=step, **content))


def _tensorboardx(module: str) -> ModuleType:
    """Keeps tensorboardX from loading PyTorch, where that is installed, which takes seconds."""
    hidden: dict[str, Any] = {} if "torch" in sys.modules else {"torch": None}
    sys.modules.update(hidden)
    try:
        return importlib.import_module(f"tensorboardX.{module}")
    finally:
        for name in hidden:
            del sys.modules[name]
