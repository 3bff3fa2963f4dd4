"""Runs what a README and its docs show. They may be today's, or a release's."""

import re
import shlex

import jax
import numpy as np

import jaxcl
from jaxcl.cli import main
from jaxcl.cli.parser import parse
from tests import jobs, samples

PAGES_WITH_A_CONFIG = ["audits.md", "configs.md", "methods.md", "sweeps.md"]
_COMMAND = r"^ *(jaxcl (?:run|pretrain|sweep|extract|probe|report|audit|export) .*)"


def commands(page):
    """Finds the lines of a page's code blocks that call jaxcl, as lists of arguments."""
    lines = re.findall(_COMMAND, page.read_text(), re.M)
    return [shlex.split(part, comments=True)[1:] for line in lines for part in line.split("&&")]


def check_commands_parse(page):
    for options in map(parse, commands(page)):
        if "config" in options and not options.config.endswith(".py"):
            assert jaxcl.load_config(options.config, options.overrides)


class Guides:
    def __init__(self, root):
        self.readme, self.docs = root / "README.md", root / "docs"
        self.pages = [self.readme, *sorted(self.docs.glob("*.md"))]

    def snippets(self, page):
        return re.findall(r"```python\n(.*?)```", (self.docs / page).read_text(), re.DOTALL)

    def timm_loader(self):
        names = {}
        exec(next(code for code in self.snippets("export.md") if "def load_in_timm" in code), names)
        return names["load_in_timm"]

    def check_pmap_example(self):
        names = {}
        exec(self.snippets("scaling.md")[0], names)
        assert names["state"].progress.step == 1
        assert 0 < names["metrics"]["loss"] < 10

    def check_config_trains(self, page, folder, tiny):
        (folder / "mine.py").write_text(self.snippets(page)[0])
        settings = tiny | {"model.encoder": "small", "tasks": []}
        workdir = jaxcl.pretrain(folder / "mine.py", folder / "run", settings)
        assert (workdir / "checkpoints/6").exists()

    def check_commands_and_snippets(self, folder, tiny, monkeypatch):
        """Follows the pages that need no special data, in order and at toy size."""
        monkeypatch.chdir(folder)
        images = _write_what_the_pages_name(folder)
        pages = [self.readme, *(self.docs / f"{n}.md" for n in ("probing", "audits", "export"))]
        for command in (command for page in pages for command in commands(page)):
            if command[0] in ("run", "pretrain", "sweep"):  # The page's own overrides come last.
                command[2:2] = jobs.flags(tiny)
            if "mine.py" not in command:
                assert main(command) == 0, command

        names, run = {"jaxcl": jaxcl, "jax": jax, "images": images}, jaxcl.run
        monkeypatch.setattr(
            jaxcl, "run", lambda config, workdir, _: run(config, workdir, tiny), raising=False
        )
        for code in (*self.snippets("export.md")[:2], *self.snippets("python.md")):
            exec(code, names)
        assert names["features"].shape == (2, 16) and names["distances"].shape == (3, 3)


def _write_what_the_pages_name(root):
    for folder in ("path/to/photos", "path/to/other/photos"):
        paths = [f"{row}.png" for row in range(200)]
        samples.write_images(root / folder, paths)
        rows = [
            f"{path},{row % 2},{row // 2 % 2},{'test' if row < 80 else 'train'}"
            for row, path in enumerate(paths)
        ]
        (root / folder / "metadata.csv").write_text("\n".join(["path,label,site,split", *rows]))
    for seed, name in enumerate(("skewed0", "skewed1", "balanced0", "balanced1")):
        points, labels = samples.blobs(80, classes=2, seed=seed)
        np.save(root / name, points)
    classes = np.array(["automobile", "truck"])[labels]
    (root / "labels.csv").write_text("\n".join(["label", *classes]))
    return samples.write_images(root, ["cat.jpg", "dog.png"])
