"""One self-contained HTML page from sections of text, tables and pictures."""

import dataclasses
from collections.abc import Sequence

import jinja2
from etils import epath

from jaxcl.report.tables import Table, numeric_columns
from jaxcl.storage.files import write_bytes


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    table: Table | None = None
    picture: str | None = None  # A data URL.
    gallery: Sequence[Sequence[tuple[str, str]]] = ()  # Rows of (data URL, caption).
    folded: bool = False


def write_page(
    folder: epath.Path, title: str, lead: str, sections: Sequence[Section]
) -> epath.Path:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("jaxcl.report", ""), autoescape=True)
    templates.globals["numeric_columns"] = numeric_columns
    page = templates.get_template("page.html").render(title=title, lead=lead, sections=sections)
    write_bytes(folder / "report.html", page.encode(errors="replace"))
    return folder / "report.html"
