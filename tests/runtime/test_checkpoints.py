import shutil

import numpy as np
import pytest
from etils import epath

from jaxcl import JaxclError
from jaxcl.storage import checkpoints
from tests.samples import snapshot

LIKE = {"weights": {"w": np.zeros(3, np.float32)}}


@pytest.fixture
def folder(tmp_path):
    folder = epath.Path(tmp_path / "checkpoints")
    with checkpoints.CheckpointWriter(folder, 2, {}) as writer:
        for step in (1, 2, 3):
            writer.save(step, {"weights": {"w": np.full(3, step, np.float32)}}, "digest")
    return folder


def newest(folder):
    return checkpoints.read_newest(folder, LIKE)["weights"]["w"][0]


def test_leaving_right_after_a_save_finishes_it_and_keeps_a_bounded_number(folder):
    assert checkpoints.saved_steps(folder) == [2, 3]
    assert newest(folder) == 3


def test_a_half_written_step_is_passed_over_and_readers_delete_nothing(folder, tmp_path):
    shutil.copytree(folder / "3", folder / "4.orbax-checkpoint-tmp")
    before = snapshot(tmp_path)
    assert newest(folder) == 3
    assert snapshot(tmp_path) == before


def test_a_damaged_newest_step_is_set_aside(folder, capsys):
    shutil.rmtree(folder / "3" / "weights" / "ocdbt.process_0")
    (folder / "3" / "weights" / "manifest.ocdbt").write_bytes(b"torn")
    assert newest(folder) == 2
    assert checkpoints.saved_steps(folder) == [2]
    assert len(list(folder.glob("damaged-3-*"))) == 1
    assert "going on from step 2" in capsys.readouterr().err


def test_if_no_step_can_be_read_nothing_is_moved(folder):
    with pytest.raises(JaxclError, match="cannot read checkpoint"):
        checkpoints.read_newest(folder, {"weights": {"other": np.zeros(2)}})
    assert checkpoints.saved_steps(folder) == [2, 3]


def test_a_failed_background_save_is_an_error_and_spares_the_rest(folder, monkeypatch):
    from orbax.checkpoint._src.path import atomicity

    async def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(atomicity.AtomicRenameTemporaryPath, "finalize", full_disk)
    with (
        pytest.raises(JaxclError, match="No space left"),
        checkpoints.CheckpointWriter(folder, 1, {}) as writer,
    ):
        writer.save(4, LIKE, "digest")
    assert newest(folder) == 3


def test_a_newer_format_is_refused(folder):
    (folder / "3" / "record" / "metadata").write_text('{"format_version": 99}')
    with pytest.raises(JaxclError, match="upgrade jaxcl"):
        newest(folder)
