"""Rates, weight decay and freezing for the parameters whose paths match a pattern."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import chex
import jax
import jax.numpy as jnp
import optax
from pydantic import AfterValidator

from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.settings import TRACED, NonNegative, Probability, Settings


def _is_pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"give a regular expression ({error})") from None


class Rule(Settings):
    """The factors of all rules that match a path, such as `encoder/conv1/kernel`, multiply."""

    match: Annotated[str, AfterValidator(_is_pattern)]
    rate: Annotated[NonNegative, TRACED] = 1.0
    decay: Annotated[NonNegative, TRACED] = 1.0
    frozen_until: Annotated[Probability, TRACED] = 0.0  # A share of the run.


def path_of(keys: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator="/")


def check_rules(rules: Sequence[Rule], params: Any) -> None:
    paths = [path_of(keys) for keys, _ in jax.tree.leaves_with_path(params)]
    for rule in rules:
        if not any(re.search(rule.match, path) for path in paths):
            raise JaxclError(f"optimizer.rules: {rule.match!r} matches none of {listing(paths)}")


def with_decay_factors(
    rules: Sequence[Rule], decay: optax.GradientTransformation
) -> optax.GradientTransformation:
    def update(updates: Any, state: Any, params: Any = None) -> Any:
        return decay.update(updates, state, _scaled(params, rules, lambda rule: rule.decay))

    return optax.GradientTransformation(decay.init, update)


def with_rate_factors(rules: Sequence[Rule], updates: Any, progress: chex.Numeric) -> Any:
    """A frozen parameter's moments still follow its gradient, so that it thaws with no jump."""

    def factor(rule: Rule) -> jax.Array:
        is_frozen = (progress < rule.frozen_until) | (rule.frozen_until == 1)
        return jnp.where(is_frozen, 0, rule.rate)

    return _scaled(updates, rules, factor)


def _scaled(tree: Any, rules: Sequence[Rule], factor: Callable[[Rule], chex.Numeric]) -> Any:
    def scale(keys: jax.tree_util.KeyPath, leaf: Any) -> Any:
        factors: list[Any] = [factor(r) for r in rules if re.search(r.match, path_of(keys))]
        return leaf * math.prod(factors) if factors else leaf

    return jax.tree.map_with_path(scale, tree)
