import json
import shutil
from pathlib import Path

import pytest

from notebooks.set_repository import set_repository
from tests import samples

FOLDER = Path(__file__).parents[1] / "notebooks"
TOY = samples.TINY | {"model.encoder": "small", "train.steps": 2}


def execute(name, folder, **parameters):
    """Runs a notebook with other parameters, and gives all that it showed."""
    import nbclient
    import nbformat

    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert '"image/png"' in shown and "<iframe" in shown
    return shown


@pytest.mark.notebooks
def test_pretraining_takes_a_zip_of_photos_and_resumes_with_the_stored_config(tmp_path):
    samples.write_images(
        tmp_path / "my photos", [f"{samples.CLASSES[n % 3]}/{n}.png" for n in range(45)]
    )
    archive = shutil.make_archive(tmp_path / "photos", "zip", tmp_path, "my photos")
    assert "Recommended:" in execute("pretrain", tmp_path, DATA=archive, SETTINGS=TOY)
    again = execute("pretrain", tmp_path, DATA=archive, SETTINGS=TOY | {"train.steps": 4})
    assert "already at its last step, 2" in again


@pytest.mark.notebooks
def test_the_audit_finds_its_planted_fault(tmp_path):
    assert "Groups differ in" in execute("audit", tmp_path)


@pytest.mark.notebooks
def test_the_small_encoder_is_exported(tmp_path, source):
    shown = execute("slim_and_export", tmp_path, DATA=str(source), SETTINGS=TOY)
    assert float(shown.partition("Largest difference: ")[2].partition("\\n")[0]) < 1e-4


def test_one_command_sets_the_repository_of_every_notebook(tmp_path):
    def addresses(folder):
        lines = [line for path in folder.glob("*.ipynb") for line in path.read_text().splitlines()]
        return [line.strip() for line in lines if '"REPOSITORY =' in line]

    assert len(set(addresses(FOLDER))) == 1
    set_repository("https://example.org/jaxcl", shutil.copytree(FOLDER, tmp_path / "copy"))
    assert ["example.org" in line for line in addresses(tmp_path / "copy")] == [True] * 3
