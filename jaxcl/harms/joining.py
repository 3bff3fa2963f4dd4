"""Lines up the rows of several encoders with one set of labels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxcl.data.groups import conditions
from jaxcl.data.labels import (
    as_texts,
    choose_label,
    find_column,
    number_column,
    usual_label,
)
from jaxcl.features.layers import own_layers
from jaxcl.harms.cells import Cells
from jaxcl.harms.checks import check_agreement, check_distinct, check_predictive, usable_rows
from jaxcl.harms.representation import Directions
from jaxcl.harms.settings import AuditSettings
from jaxcl.harms.stored import Sheet
from jaxcl.runtime.errors import JaxclError, listing, unknown


@dataclasses.dataclass(frozen=True)
class Joined:
    encoders: list[dict[str, Directions]]
    columns: dict[str, np.ndarray]  # The label first, then the groups.
    class_names: dict[str, list[str]]
    cells: Cells
    notes: list[str]

    @property
    def label(self) -> str:
        return next(iter(self.columns))


def join(
    sheets: Sequence[Sheet],
    tables: Sequence[Sheet],
    label: str | None,
    settings: AuditSettings,
    selectors: Sequence[str] = (),
    *,
    trusted: bool = False,
) -> Joined:
    """Joins the `sheets` of embeddings and the `tables` of labels, on ids where they have them.

    The columns that `selectors` name are groups too. Two `trusted` sheets may be alike.
    """
    lead = next((sheet for sheet in sheets if sheet.ids is not None), sheets[0])
    orders = {id(sheet): _order(sheet, lead) for sheet in [*sheets, *tables]}
    # A table's column stands in for one of the same name that came with the embeddings.
    homes = {name: sheet for sheet in [*sheets[::-1], *tables] for name in sheet.columns}
    if not homes:
        raise JaxclError("the embeddings come with no labels: give them with --labels")
    groups = [find_column("group", name, homes) for name in settings.groups]
    usual = usual_label(*(table.columns for table in tables))
    others = {name: home for name, home in homes.items() if name not in groups}
    label = choose_label(label or usual or lead.label, others, "--label")
    if label not in homes:
        raise JaxclError("there are groups but no classes: give them with --labels")

    def read(sheet: Sheet, name: str) -> tuple[np.ndarray, list[str]]:
        values = {"": sheet.columns[name][orders[id(sheet)]]}
        codes, names = number_column(name, values, sheet.class_names.get(name))
        return codes[""], names

    wanted = [label, *groups]
    numbered = {name: read(homes[name], name) for name in (homes if selectors else wanted)}
    known = {name: found for name, (_, found) in numbered.items()}
    wanted += [name for group in selectors for name in conditions(group, known, label)]
    numbered = {name: numbered[name] for name in wanted}
    columns = {name: codes for name, (codes, _) in numbered.items()}
    names = {name: found for name, (_, found) in numbered.items()}
    if not any(homes[label] is table for table in tables):
        for sheet in (sheet for sheet in sheets if label in sheet.columns):
            check_agreement(read(sheet, label), numbered[label], sheet, homes[label])

    encoders = [_layers(sheet, sheets, orders[id(sheet)], settings) for sheet in sheets]
    if not trusted:
        check_distinct(encoders, sheets)
    usable = usable_rows(encoders, sheets)
    cells = Cells.of(
        list(columns.values()), list(names.values()), settings.min_cell, settings.seed, usable
    )
    left_out = {
        "that lack a label or a group": (np.stack(list(columns.values())) < 0).any(axis=0).sum(),
        "whose embedding is all zero": (~usable).sum(),
    }
    notes = [f"Left out: {count:,} examples {why}." for why, count in left_out.items() if count]

    involved = {id(s): s for s in [*sheets, *(homes[name] for name in columns)]}.values()
    if len(involved) > 1 and (blind := [sheet.name for sheet in involved if sheet.ids is None]):
        for sheet, encoder in zip(sheets, encoders, strict=True):
            check_predictive(next(iter(encoder.values())), cells, sheet.name)
        notes.append(
            f"The order of the rows was assumed: there are no ids in {listing(blind, 3)}. "
            "The lengths agree, and the embeddings predict the labels above chance."
        )
    return Joined(encoders, columns, names, cells, notes)


def _order(sheet: Sheet, lead: Sheet) -> np.ndarray:
    """Gives the row of `sheet` for each row of `lead`. A table may have rows to spare."""
    if sheet.ids is None or lead.ids is None:
        if len(sheet) != len(lead):
            raise JaxclError(
                f"{sheet.name} has {len(sheet):,} rows and {lead.name} has {len(lead):,}: "
                "give the same examples, or give both an `id` to join on"
            )
        return np.arange(len(sheet))
    # Spelling ids alike is slow, and seldom needed.
    for spell in (_exact_ids, _plain_ids):
        theirs, wanted = spell(sheet.ids), spell(lead.ids)
        order = np.argsort(theirs)
        ordered = theirs[order]
        if (repeated := ordered[1:] == ordered[:-1]).any():
            raise JaxclError(f"{sheet.name} repeats the ids {listing(ordered[1:][repeated], 5)}")
        rows = order[np.searchsorted(ordered, wanted).clip(max=len(order) - 1)]
        if not (absent := theirs[rows] != wanted).any():
            break
    else:
        raise JaxclError(
            f"{sheet.name} lacks {absent.sum():,} ids of {lead.name}: {listing(wanted[absent], 5)}"
        )
    if sheet.layers and len(sheet) > len(lead):
        raise JaxclError(f"{lead.name} lacks {len(sheet) - len(lead):,} ids of {sheet.name}")
    return rows


def _exact_ids(ids: np.ndarray) -> np.ndarray:
    return np.char.decode(ids.ravel()) if ids.dtype.kind == "S" else ids.ravel().astype(str)


def _plain_ids(ids: np.ndarray) -> np.ndarray:
    return np.char.replace(as_texts(ids.ravel()), "\\", "/")


def _layers(
    sheet: Sheet, sheets: Sequence[Sheet], order: np.ndarray, settings: AuditSettings
) -> dict[str, Directions]:
    """A lone matrix stands for the one layer that is audited, whatever its name."""
    shared = [
        name for name in own_layers(sheets[0].layers) if all(name in s.layers for s in sheets)
    ]
    fullest = max(sheets, key=lambda other: len(other.layers))
    names, found = settings.layers or shared or own_layers(fullest.layers)[:1], sheet.layers
    if len(found) == len(names) == 1 and names[0] in fullest.layers:
        found = dict(zip(names, found.values(), strict=True))
    for name in names:
        if name not in found:
            raise unknown(f"layer of {sheet.name}", name, found)
    return {name: Directions(found[name], order) for name in names}
