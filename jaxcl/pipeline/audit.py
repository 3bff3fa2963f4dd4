"""From stored embeddings to audit.json, matrices.npz and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

from jaxcl.config.loader import validate
from jaxcl.data.sampling import SamplingSettings
from jaxcl.harms.comparison import Comparison
from jaxcl.harms.description import describe
from jaxcl.harms.joining import Joined, join
from jaxcl.harms.matrices import Audit
from jaxcl.harms.settings import AuditSettings
from jaxcl.harms.sides import Skew
from jaxcl.harms.stored import Stored, read_embeddings, read_labels
from jaxcl.pipeline.report import write_report
from jaxcl.runtime.errors import JaxclError, listing
from jaxcl.runtime.logs import logger
from jaxcl.storage import formats
from jaxcl.storage.compilation import cache_compilations
from jaxcl.storage.files import PathLike, as_path, write_json, write_npz
from jaxcl.storage.workdirs import check_free_for, record_of


def audit(
    embeddings: Stored | Sequence[Stored],
    *,
    balanced: Stored | Sequence[Stored] = (),
    labels: Stored | None = None,
    label: str | None = None,
    groups: str | Sequence[str] = (),
    split: str | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Audits one encoder, or skewed encoders against balanced ones. Returns audit.json.

    Args:
      embeddings: a run, a feature folder, an .npy or .npz file or arrays; or a list, one a seed.
      balanced: the same examples' embeddings from encoders trained on balanced data.
      labels: a table, an .npy or .npz file or arrays, if the embeddings do not come with labels.
      label: the column of classes.
      groups: columns, or .npy files, that divide each class into cells.
      split: of a feature folder; by default the one that probes are scored on.
      out: the folder for the results and the report. Without one, nothing is written.
      **settings: `rare`, `rare_share`, `layers`, `min_cell`, `allocation`, `penalty` and `seed`.
    """
    groups = [groups] if isinstance(groups, str) else list(groups)
    files = {name: Path(name).stem for name in groups if name.lower().endswith(".npy")}
    chosen = validate(AuditSettings, settings | {"groups": [files.get(g, g) for g in groups]})
    skewed, twins = _listed(embeddings), _listed(balanced)
    if not twins and (len(skewed) != 1 or chosen.rare):
        raise JaxclError("several encoders, or a rare group, need --balanced to be compared with")
    if out is not None:
        check_free_for("audit", as_path(out))
    sheets = [read_embeddings(x, f"array {n}", split) for n, x in enumerate([*skewed, *twins], 1)]
    tables = [] if labels is None else [read_labels(labels, label, chosen.groups)]
    tables += [read_labels(file, column) for file, column in files.items()]
    joined = join(sheets, tables, label, chosen, chosen.rare)

    cache_compilations()
    if twins:
        sampling = SamplingSettings(keep=tuple((group, chosen.rare_share) for group in chosen.rare))
        shares = cell_shares(sampling, joined) if chosen.rare else None
        skew = Skew(listing(chosen.rare), joined.encoders[: len(skewed)], shares)
        found = Comparison(joined.encoders[len(skewed) :], [skew], joined.cells, chosen).audit()
    else:
        found = describe(joined.encoders[0], joined.cells, chosen)
    about = {"description": f"Of {listing((sheet.name for sheet in sheets[: len(skewed)]), 3)}."}
    return conclude(found, joined, chosen, about, None if out is None else as_path(out))


def cell_shares(sampling: SamplingSettings, joined: Joined) -> np.ndarray:
    """Gives the share of each cell that training with `sampling` saw."""
    cells, shares = joined.cells, np.ones(len(joined.cells))
    by_row = sampling.shares(joined.columns, joined.class_names, joined.label)
    shares[cells.codes] = by_row[cells.rows]
    if (shares == 1).all():
        raise JaxclError(f"the rare groups have too few examples to judge: {cells.too_small}")
    return shares


def conclude(
    found: Audit,
    joined: Joined,
    settings: AuditSettings,
    about: dict[str, Any],
    out: epath.Path | None,
) -> dict[str, Any]:
    about |= {"label": joined.label, "groups": list(joined.columns)[1:], "notes": joined.notes}
    about["settings"] = settings.model_dump(mode="json", include=set(AuditSettings.model_fields))
    summary = formats.stamp("audit", {**about, **joined.cells.describe(), **found.as_json()})
    if out is not None:
        write_json(record_of("audit", out), summary)
        write_npz(out / "matrices.npz", found.as_arrays())
        logger.info(f"Report: {write_report(out)}")
    return summary


def _listed(sources: Any) -> list[Stored]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]
