"""The last stage: from stored results to report.html."""

import dataclasses
import html

from etils import epath

from jaxcl.pipeline.probe import open_features, origin_of, read_results
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import formats
from jaxcl.storage.files import PathLike
from jaxcl.storage.run_folder import RunFolder
from jaxcl.storage.workdirs import record_of


def write_report(path: PathLike) -> epath.Path:
    """Writes report.html for a run, a probed feature folder, a sweep, an audit or the theory."""
    # These are slow to load.
    from jaxcl.report.audit import page as audit_page
    from jaxcl.report.run import page as run_page
    from jaxcl.report.sweep import page as sweep_page
    from jaxcl.report.theory import page as theory_page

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
