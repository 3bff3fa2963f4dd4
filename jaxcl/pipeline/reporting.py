"""The last stage: from stored results to report.html."""

import dataclasses
import html

from etils import epath

from jaxcl.pipeline.probing import open_features, origin_of, read_results
from jaxcl.runtime import formats
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.files import PathLike
from jaxcl.runtime.run_folder import RunFolder
from jaxcl.runtime.workdirs import record_of


def write_report(path: PathLike) -> epath.Path:
    """Writes report.html for a run, a probed feature folder, a sweep, an audit or the theory."""
    from jaxcl.report import audit_page, run_page, sweep_page, theory_page  # Slow to load.

    folder = RunFolder(path)
    pages = {"audit": audit_page, "sweep": sweep_page, "theory": theory_page}
    for kind, page in pages.items():  # A controlled study is a sweep that ends in an audit.
        if (record := record_of(kind, folder.path)).exists():
            return page.write(folder.path, formats.read(kind, record))
    results = read_results(folder)
    if results is None and not folder.is_run():
        raise JaxclError(f"{folder.path} holds no run and no results.json: run `jaxcl probe` first")
    features = open_features(folder) if results else None
    if results and features and results["features"] != origin_of(features):
        raise JaxclError(f"{folder.results} comes from other features: run `jaxcl probe` again")
    return run_page.write(folder, results, features)


@dataclasses.dataclass(frozen=True)
class Shown:
    page: str = dataclasses.field(repr=False)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style away from the notebook's.
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self.page)}" style="{style}"></iframe>'


def show(path: PathLike) -> Shown:
    """Gives the report of a run, a sweep or an audit, for the last line of a notebook's cell."""
    report = RunFolder(path).report
    return Shown((report if report.exists() else write_report(path)).read_text())
