"""What `jaxcl estimate` prints."""

from collections.abc import Mapping
from typing import Any

from jaxcl.report.tables import as_text, percent


def estimate_summary(results: Mapping[str, Any]) -> str:
    title = "A batch of {batch_size:,} on {cards} × {card}, in {precision}".format(**results)
    return "\n\n".join([title, _memory(results), _time(results), _scopes(results)])


def _memory(results: Mapping[str, Any]) -> str:
    gib = {name: size / 2**30 for name, size in results["memory"].items()}
    lines = [
        ("It fits" if results["fits"] else "It does not fit")
        + ": a card needs {total:.2f} GiB of the {limit:.1f} that JAX takes.".format(**gib),
        "That is {scratch:.2f} of scratch, {state:.2f} of weights and optimiser state, and "
        "{batch:.2f} for the batch.".format(**gib),
    ]
    spare = gib["limit"] - gib["total"]
    if not results["fits"]:
        lines.append("Lower train.batch_size, set model.remat=True, or use more cards.")
    elif spare * 2**30 < results["resident_data_bytes"]:
        lines.append(f"If the training set is over {spare:.1f} GiB, set data.placement=stream.")
    if (largest := results.get("largest_batch")) is not None:
        found = f"The largest batch that fits is about {largest:,}."
        lines.append(found if largest else "Not even 8 examples a card fit.")
    return "\n".join(lines)


def _time(results: Mapping[str, Any]) -> str:
    seconds = results["step"]["seconds"]
    lines = [
        f"A step takes at least {1000 * seconds:,.1f} ms, "
        f"which is at most {results['batch_size'] / seconds:,.0f} examples a second.",
        "Times are bounds from a model of memory traffic and arithmetic. They are not measured.",
    ]
    if results["cards"] > 1:
        lines.append(f"The model leaves out the waits in {results['collectives']} collectives.")
    return "\n".join(lines)


def _scopes(results: Mapping[str, Any]) -> str:
    rows = [
        [
            scope,
            f"{part['kernels']:,}",
            f"{part['bytes'] / 1e9:,.1f}",
            f"{part['flops'] / 1e12:,.2f}",
            f"{1000 * part['seconds']:,.2f}",
            percent(part["seconds"] / results["step"]["seconds"]),
        ]
        for scope, part in (results["scopes"] | {"total": results["step"]}).items()
    ]
    return as_text([["scope", "kernels", "GB moved", "TFLOP", "least ms", "%"], *rows])
