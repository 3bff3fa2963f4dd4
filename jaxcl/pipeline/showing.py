"""A report inside a notebook."""

import dataclasses
import html

from jaxcl.pipeline.probing import write_report
from jaxcl.runtime.files import PathLike, as_path


@dataclasses.dataclass(frozen=True)
class Shown:
    page: str = dataclasses.field(repr=False)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style away from the notebook's.
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self.page)}" style="{style}"></iframe>'


def show(path: PathLike) -> Shown:
    """Gives the report of a run, a sweep or an audit, for the last line of a notebook's cell."""
    report = as_path(path) / "report.html"
    return Shown((report if report.exists() else write_report(path)).read_text())
