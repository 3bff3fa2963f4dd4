import subprocess
import sys

from etils import epath

from jaxcl.data.sources import records
from jaxcl.train.event_file import EventFile

KILLED_WHILE_LOGGING = """
import os, sys
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.logbook import Logbook
from jaxcl.train.settings import LogSettings
logbook = Logbook(RunFolder(sys.argv[1]), LogSettings(), 0, 2)
logbook.write(1, {"loss": 1.0, "images_per_second": 2.0})
os._exit(0)
"""


def test_a_resumed_run_marks_its_start_and_then_writes_its_numbers(tmp_path):
    file = EventFile(epath.Path(tmp_path / "board"), start=4)
    file.write(6, {"loss": 0.5, "epoch": 2})
    file.close()
    from tensorboardX.proto.event_pb2 import Event, SessionLog

    (path,) = tmp_path.glob("board/events.out.tfevents.*")
    _, restart, numbers = (Event.FromString(record) for *_, record in records.scan(str(path)))
    assert (restart.step, restart.session_log.status) == (5, SessionLog.START)
    assert numbers.step == 6
    assert {v.tag: v.simple_value for v in numbers.summary.value} == {"loss": 0.5, "epoch": 2}


def test_a_process_that_is_killed_while_logging_leaves_no_semaphores(tmp_path):
    command = [sys.executable, "-c", KILLED_WHILE_LOGGING, tmp_path]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Training" in ended.stderr and "leaked" not in ended.stderr
