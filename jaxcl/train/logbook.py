"""Where a run's numbers go: metrics.jsonl, TensorBoard and the progress bar."""

import contextlib
import json
from collections.abc import Mapping

from jaxcl.runtime.files import write_bytes
from jaxcl.runtime.messages import progress
from jaxcl.runtime.run_folder import RunFolder
from jaxcl.train.settings import LogSettings

_BAR = "{desc} {percentage:3.0f}%|{bar}| step {n}/{total}{postfix}, {remaining} left"


class Logbook(contextlib.AbstractContextManager["Logbook"]):
    def __init__(self, folder: RunFolder, settings: LogSettings, start: int, total: int) -> None:
        # Steps after the checkpoint are about to be taken again.
        kept = [row for row in folder.read_metrics() if row["step"] <= start]
        write_bytes(folder.metrics, "".join(map(_line, kept)).encode())
        self._open = contextlib.ExitStack()
        self._file = self._open.enter_context(folder.metrics.open("a"))
        options = {"initial": start, "bar_format": _BAR, "leave": True, "delay": 0}
        self._bar = self._open.enter_context(progress("Training", total, **options))
        self._board = None
        if settings.tensorboard:
            from tensorboardX import SummaryWriter

            board = SummaryWriter(str(folder.tensorboard), purge_step=start + 1 if start else None)
            self._board = self._open.enter_context(board)

    def write(self, step: int, values: Mapping[str, float]) -> None:
        self._file.write(_line({"step": step, **values}))
        self._file.flush()
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(name, value, step)
        summary = f"loss {values['loss']:.3f}, {values['images_per_second']:,.0f} examples/s"
        self._bar.set_postfix_str(summary, refresh=False)
        self._bar.update(step - self._bar.n)

    def __exit__(self, *_: object) -> None:
        self._open.close()


def _line(row: Mapping[str, float]) -> str:
    return json.dumps(row) + "\n"
