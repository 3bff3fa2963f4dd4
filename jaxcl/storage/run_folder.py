"""The folder through which the stages of one experiment meet."""

import json
from collections.abc import Mapping
from typing import Any

from etils import epath

from jaxcl.runtime.errors import JaxclError
from jaxcl.storage import formats
from jaxcl.storage.files import PathLike, as_path, write_json


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        self.record = self.path / "run.json"
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.views = self.path / "views.png"
        self.tokenizer = self.path / "tokenizer.json"
        self.checkpoints = self.path / "checkpoints"
        self.features = self.path / "features"
        self.results = self.path / "results.json"
        self.report = self.path / "report.html"

    def is_run(self) -> bool:
        return self.record.exists() or self.checkpoints.exists()

    def stored(self) -> dict[str, Any] | None:
        """Gives the `config` and `digests` of the run here, or None if the folder is free."""
        if self.path.exists() and not self.path.is_dir():
            raise JaxclError(f"the workdir {self.path} is a file: name a folder")
        if self.record.exists():
            return formats.read("run", self.record)
        for path in vars(self).values():
            if path != self.path and path.exists():
                raise JaxclError(
                    f"{path} exists, but {self.path} is not a jaxcl run: choose another workdir"
                )
        return None

    def claim(
        self, config: Mapping[str, Any], digests: Mapping[str, Any], inferred: list[str]
    ) -> None:
        # One file makes the claim, so a crash cannot leave half of it.
        record = {"digests": digests, "config": config, "inferred": inferred}
        write_json(self.record, formats.stamp("run", record))
        write_json(self.config, config)

    def features_for(self, step: int | None = None, source: str | None = None) -> epath.Path:
        """Gives the place for features. Only the last step on the run's own data is `features`."""
        parts = ["features", source, None if step is None else f"step{step}"]
        return self.path / "-".join(part for part in parts if part)

    def read_metrics(self) -> list[dict[str, Any]]:
        if not self.metrics.exists():
            return []
        # What follows the last line end is empty, or was torn by a crash.
        return [json.loads(line) for line in self.metrics.read_text().split("\n")[:-1]]
