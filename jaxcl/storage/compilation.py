"""JAX's persistent cache, so that a repeated run compiles nothing."""

import jax

from jaxcl.storage.files import cache_home


def cache_compilations() -> None:
    """Turns the cache on, unless the user has set up their own."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
