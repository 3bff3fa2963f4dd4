"""Where a run's numbers go: metrics.jsonl, TensorBoard and the progress bar."""

import contextlib
import json
import tempfile
import time
from collections.abc import Mapping

from jaxcl.runtime.logs import progress
from jaxcl.storage.files import copy_files, is_remote, write_bytes
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.event_file import EventFile
from jaxcl.train.settings import LogSettings

_BAR = "{desc} {percentage:3.0f}%|{bar}| step {n}/{total}{postfix}, {remaining} left"
_UPLOAD_SECONDS = 30


class Logbook(contextlib.AbstractContextManager["Logbook"]):
    """A bucket cannot append, so its logs grow on the local disk and are uploaded now and then."""

    def __init__(self, folder: RunFolder, settings: LogSettings, start: int, total: int) -> None:
        self._open = contextlib.ExitStack()
        self._folder = folder
        self._flushed_at = time.monotonic()
        self.local = folder
        if is_remote(folder.path):
            self.local = RunFolder(self._open.enter_context(tempfile.TemporaryDirectory()))
        # Steps after the checkpoint are about to be taken again.
        kept = [row for row in folder.read_metrics() if row["step"] <= start]
        write_bytes(self.local.metrics, "".join(map(_line, kept)).encode())
        self._file = self._open.enter_context(self.local.metrics.open("a"))
        options = {"initial": start, "bar_format": _BAR, "leave": True, "delay": 0}
        self._bar = self._open.enter_context(progress("Training", total, **options))
        self._board = EventFile(self.local.tensorboard, start) if settings.tensorboard else None

    def write(self, step: int, values: Mapping[str, float]) -> None:
        self._file.write(_line({"step": step, **values}))
        self._file.flush()
        if self._board:
            self._board.write(step, values)
        summary = f"loss {values['loss']:.3f}, {values['images_per_second']:,.0f} examples/s"
        self._bar.set_postfix_str(summary, refresh=False)
        self._bar.update(step - self._bar.n)
        if time.monotonic() - self._flushed_at > _UPLOAD_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._board:
            self._board.flush()
        if self.local is not self._folder:
            copy_files(self.local.path, self._folder.path)
        self._flushed_at = time.monotonic()

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._open:
            if self._board:
                self._board.close()
                self._board = None
            if error_type is None:  # After an error, the folder may be another job's.
                self.flush()


def _line(row: Mapping[str, float]) -> str:
    return json.dumps(row) + "\n"
