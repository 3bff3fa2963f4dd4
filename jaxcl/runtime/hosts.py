"""Several hosts running one command. On a lone machine, all of this reduces to plain calls.

Every host runs the same code and reads its own share of the data. Only the first, the leader,
writes to the workdir. What it finds there, or fails to do, it tells the others.
"""

import importlib.util
import itertools
import json
import os
from collections.abc import Callable
from typing import Any

import jax
from jax._src.distributed import global_state  # JAX's key-value store has no public name.

from jaxcl.runtime import memory
from jaxcl.runtime.errors import BusyError, EveryHostError, JaxclError

_FOREVER_MS = 2**31 - 1  # The leader may probe for hours. Heartbeats find a host that has died.
_exchanges = itertools.count()
_is_settled = False


def connect_hosts(
    coordinator: str | None = None,
    hosts: int | None = None,
    host: int | None = None,
    timeout_seconds: int = 60,
) -> None:
    """Joins the other hosts. On a TPU pod or under Slurm, every stage does this by itself.

    Args:
      coordinator: ADDRESS:PORT of host 0.
      hosts: how many there are. 1 keeps this process alone, whatever it runs under.
      host: which this is, from 0.
      timeout_seconds: how long a host may be silent before the others give up.
    """
    global _is_settled
    memory.keep_freed_memory()
    given = [value is not None for value in (coordinator, hosts, host)]
    if hosts != 1 and any(given) and not (all(given) and 0 <= (host or 0) < (hosts or 0)):
        raise JaxclError("give --coordinator ADDRESS:PORT, --hosts N and --host, from 0 to N - 1")
    was_settled, _is_settled = _is_settled, True
    options = {"cluster_detection_method": "deactivate"} if all(given) else _cluster()
    if hosts == 1 or options is None or jax.distributed.is_initialized():
        return
    if was_settled and not all(given):
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    timeouts = dict.fromkeys(
        ("heartbeat_timeout_seconds", "shutdown_timeout_seconds"), timeout_seconds
    )
    try:
        jax.distributed.initialize(coordinator, hosts, host, **options, **timeouts)  # type: ignore[arg-type]
    except (RuntimeError, ValueError) as error:
        if all(given) or _slurm_tasks() > 1:
            raise JaxclError(f"cannot join the other hosts: {error}") from error
        return  # A TPU outside a cluster, as in Colab.
    if not is_leader():
        os.environ["JAXCL_QUIET"] = "1"


def _slurm_tasks() -> int:
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))


def _cluster() -> dict[str, Any] | None:
    """Gives the options with which JAX finds the other hosts, or None if there can be none."""
    if _slurm_tasks() > 1:
        gpus = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
        has_node_alone = _slurm_tasks() == int(os.environ.get("SLURM_STEP_NUM_NODES", "1"))
        # JAX would give task i of a node its GPU i, even if it has the whole node, or sees one GPU.
        own = list(range(len(gpus))) if len(gpus) == 1 or (gpus and has_node_alone) else None
        return {"cluster_detection_method": "slurm", "local_device_ids": own}
    wants_tpu = "tpu" in (jax.config.values["jax_platforms"] or "tpu")
    return {} if wants_tpu and importlib.util.find_spec("libtpu") else None


def are_several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def is_leader() -> bool:
    return not are_several() or jax.process_index() == 0


def on_leader[Result](work: Callable[[], Result]) -> Result:
    """Runs `work` on the leader while the others wait. All get its JSON value, or its error."""
    if not are_several():
        return work()
    return _exchange(work, speakers=range(1))[0]


def together[Result](work: Callable[[], Result]) -> Result:
    """Runs `work` on every host. If it fails on any, it fails on all."""
    results: list[Result] = []
    gather(lambda: results.append(work()))
    return results[0]


def check_equal(what: str, value: Any) -> None:
    found = gather(lambda: value)
    if odd := [host for host, theirs in enumerate(found) if theirs != found[0]]:
        raise EveryHostError(f"hosts 0 and {odd[0]} have different {what}")


def gather(work: Callable[[], Any]) -> list[Any]:
    """Gives each host's JSON value of `work`, or raises the first error among them."""
    if not are_several():
        return [work()]
    return _exchange(work, speakers=range(jax.process_count()))


def _exchange(work: Callable[[], Any], speakers: range) -> list[Any]:
    store: Any = global_state.client
    number, me = next(_exchanges), jax.process_index()
    if me in speakers:
        store.key_value_set(f"jaxcl/{number}/{me}", json.dumps(_report(work)))
    keys = (f"jaxcl/{number}/{host}" for host in speakers)
    reports = [json.loads(store.blocking_key_value_get(key, _FOREVER_MS)) for key in keys]
    for found in reports:
        if "error" in found:
            raise (BusyError if found["busy"] else EveryHostError)(found["error"])
    return [found["value"] for found in reports]


def _report(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"value": work()}
    except (JaxclError, OSError) as error:
        cause = f"on host {jax.process_index()}: {error}"
        return {"error": cause, "busy": isinstance(error, BusyError)}
