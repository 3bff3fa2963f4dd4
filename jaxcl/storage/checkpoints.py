"""Orbax checkpoints. Each holds `weights`, `progress`, and a `record` that explains them."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxcl.runtime import hosts
from jaxcl.runtime.errors import JaxclError, first_line, listing
from jaxcl.runtime.logs import logger
from jaxcl.storage import formats
from jaxcl.storage.files import copy_files, is_remote, make_folder, read_json


def saved_steps(folder: epath.Path) -> list[int]:
    """Lists the checkpoints that were written to the end, oldest first."""
    if not folder.exists():
        return []
    paths = [path for path in folder.iterdir() if path.name.isdigit()]
    return sorted(int(path.name) for path in paths if ocp.path.step.is_path_finalized(path))


def find_step(folder: epath.Path, step: int | None) -> int:
    """Checks that `step` is saved, or gives the newest."""
    steps = saved_steps(folder)
    if not steps:
        raise JaxclError(f"no checkpoint in {folder}: run `jaxcl pretrain` first")
    if step is not None and step not in steps:
        raise JaxclError(f"no checkpoint of step {step} in {folder}: choose from {listing(steps)}")
    return steps[-1] if step is None else step


def read_record(folder: epath.Path, step: int) -> dict[str, Any]:
    with _reading(folder, step):
        record = read_json(folder / str(step) / "record" / "metadata")
    return formats.check_version("checkpoint", record, folder / str(step))


def read_item(folder: epath.Path, step: int, item: str, like: Any) -> Any:
    """Reads a tree shaped as `like` into host memory, whatever devices saved it."""
    target = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), like)
    checkpointer = ocp.StandardCheckpointer(multiprocessing_options=_alone())
    with _reading(folder, step), checkpointer:
        return checkpointer.restore(folder / str(step) / item, target)


def _alone() -> ocp.options.MultiprocessingOptions:
    """Every host has the whole state, so Orbax need not wait for any other."""
    me = ocp.multihost.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})


class DamagedCheckpoint(JaxclError):
    pass


@contextlib.contextmanager
def _reading(folder: epath.Path, step: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        cause = first_line(error)[:300]
        raise DamagedCheckpoint(f"cannot read checkpoint {folder / str(step)}: {cause}") from error


def read_newest(folder: epath.Path, like: Mapping[str, Any]) -> dict[str, Any] | None:
    """Reads the newest sound checkpoint for resuming, and sets newer, damaged ones aside."""

    @functools.cache
    def read(step: int) -> dict[str, Any]:
        read_record(folder, step)
        return {item: read_item(folder, step, item, tree) for item, tree in like.items()}

    step = hosts.on_leader(lambda: _newest_sound(folder, read))
    return None if step is None else hosts.together(lambda: read(step))


def _newest_sound(folder: epath.Path, read: Callable[[int], object]) -> int | None:
    damaged: dict[int, DamagedCheckpoint] = {}
    for step in reversed(saved_steps(folder)):
        try:
            read(step)
        except DamagedCheckpoint as error:
            damaged[step] = error
            continue
        for newer, fault in damaged.items():
            aside = folder / f"damaged-{newer}-{uuid.uuid4().hex[:8]}"
            if is_remote(folder):
                copy_files(folder / str(newer), aside)
                (folder / str(newer)).rmtree()
            else:
                (folder / str(newer)).rename(aside)
            logger.info(f"{fault}\nMoved it to {aside.name}; going on from step {step}.")
        return step
    if damaged:
        raise damaged[max(damaged)]
    return None


class CheckpointWriter(contextlib.AbstractContextManager["CheckpointWriter"]):
    """Saves in the background and keeps the newest few. Leaving the `with` block waits for it."""

    def __init__(self, folder: epath.Path, keep: int, record: Mapping[str, Any]) -> None:
        self._folder = folder
        self._record = record
        make_folder(folder)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(keep),
            cleanup_tmp_directories=True,
            create=False,
            multiprocessing_options=_alone(),
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def check(self) -> None:
        """Raises if a save has failed in the background."""
        with self._writing():
            self._manager.check_for_errors()

    def save(self, step: int, items: Mapping[str, Any], weights_digest: str) -> None:
        record = {**self._record, "step": step, "weights_digest": weights_digest}
        arguments = ocp.args.Composite(
            record=ocp.args.JsonSave(formats.stamp("checkpoint", record)),
            **{item: ocp.args.StandardSave(tree) for item, tree in items.items()},
        )
        with self._writing():
            self._manager.save(step, args=arguments, force=True)

    def __exit__(self, *_: object) -> None:
        with self._writing():
            self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The background thread's failure arrives here.
            raise JaxclError(f"could not save a checkpoint in {self._folder}: {error}") from error
