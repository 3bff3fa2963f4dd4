"""XLA's GPU compiler, on a machine that need have no GPU."""

import importlib.util
import os
from collections.abc import Callable
from unittest import mock

import jax
from jax.experimental import topologies

from jaxcl.roofline.cards import Card
from jaxcl.runtime.errors import JaxclError

_OPTIONS = {
    "xla_gpu_mock_custom_calls": True,
    # The machine code is never run, and polishing it changes no kernel's inputs or outputs.
    "xla_backend_optimization_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
}


def compile_without_card(lower: Callable[[], jax.stages.Lowered]) -> jax.stages.Compiled:
    """Compiles a program for `absent_devices`.

    cuDNN plans attention only where there is a driver. Under another name, XLA leaves that call
    as it is, with the same inputs and outputs but no workspace.
    """
    from jax._src.cudnn import fused_attention_stablehlo as cudnn

    names = {kind: f"absent{name}" for kind, name in cudnn._custom_name_maps.items()}
    with mock.patch.dict(cudnn._custom_name_maps, names):
        return lower().compile(_OPTIONS)


def absent_devices(card: Card, count: int) -> list[jax.Device]:
    """Gives devices that programs can be compiled for, but not run on."""
    if not any(map(importlib.util.find_spec, ("jax_cuda13_plugin", "jax_cuda12_plugin"))):
        raise JaxclError(
            "this needs XLA's GPU compiler, though no GPU: install jaxcl's `cuda` extra "
            '(on Linux), with pip install ".[cuda]" in the checkout'
        )
    with mock.patch.dict(os.environ, JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1"):
        jax.devices()  # Loads the plugin, whose check of versions would need a driver.
    options = {"target_config": _target_config(card), "topology": f"1x1x{count}"}
    try:
        return topologies.get_topology_desc(card.name, "cuda", **options).devices
    except NotImplementedError as error:
        raise JaxclError(
            "JAX found no GPU when it started, and left its GPU compiler out: "
            "restart Python with JAX_PLATFORMS=cpu in the environment"
        ) from error


def _target_config(card: Card) -> str:
    """Writes XLA's GpuTargetConfigProto as text."""
    major, minor = card.compute_capability
    extension = "ACCELERATED_FEATURES" if major >= 9 else "NONE"
    return f"""
      platform_name: "CUDA"  device_description_str: "{card.name}"
      runtime_version {{ major: 13 }}  dnn_version_info {{ major: 9 minor: 29 }}
      gpu_device_info {{
        name: "{card.name}"  device_address_bits: 64  clock_rate_ghz: {card.clock_ghz}
        cuda_compute_capability {{ major: {major} minor: {minor} feature_extension: {extension} }}
        device_memory_size: {card.memory_bytes}  l2_cache_size: {card.cache_mib * 2**20}
        memory_bandwidth: {card.peak_bytes_per_second:.0f}
        core_count: {card.cores}  fpus_per_core: {card.fpus_per_core}
        threads_per_core_limit: {card.threads_per_core}
        threads_per_block_limit: 1024  threads_per_warp: 32
        shared_memory_per_core: {card.shared_kib_per_core * 1024}
        shared_memory_per_block_optin: {card.shared_kib_per_block * 1024}
        shared_memory_per_block: 49152
        registers_per_core_limit: 65536  registers_per_block_limit: 65536
        block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
        thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
        driver_version: "13.0.0"  runtime_version: "13.0.0"  compile_time_toolkit_version: "13.0.0"
        dnn_version: "9.29.0"  cub_version: "3.1.2"
      }}
    """
