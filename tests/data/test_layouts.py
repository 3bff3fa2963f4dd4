"""Data laid out as people keep it gives the data set of the plain layout."""

import os
import unicodedata

import numpy as np
import pytest

from jaxcl import JaxclError
from tests import samples
from tests.data.test_sources import IMAGES, LABELS, from_arrays, load, names

FILES = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(3)]


def write_splits(folder, train, test):
    samples.write_images(folder, [f"{split}/{file}" for split in (train, test) for file in FILES])
    return folder


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("pets/v2/train", "pets/v2/test"),
        ("train/train", "test/test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("Training Set", "Test Set"),
        ("train2017", "test2017"),
    ],
)
def test_wrapped_and_longer_split_folders(tmp_path, train, test):
    dataset = load(write_splits(tmp_path / "odd", train, test))
    assert dataset.digest == load(write_splits(tmp_path / "plain", "train", "test")).digest
    assert dataset.train.ids[0] == f"{train}/cat/0.png"


@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize(
    "classes", [("car", "plane", "train"), ("invalid", "valid"), ("bullet_train", "test_tube")]
)
def test_a_class_may_be_named_like_a_split(tmp_path, classes, in_table):
    rows = [(f"{name}/{number}.png", name) for name in classes for number in range(5)]
    samples.write_images(tmp_path, [path for path, _ in rows])
    if in_table:
        (tmp_path / "labels.csv").write_text("\n".join(["path,label", *map(",".join, rows)]))
    dataset = load(tmp_path)
    assert (names(dataset, "test"), len(dataset.train)) == (list(classes), 4 * len(classes))


def test_a_test_split_of_one_folder_is_a_class_only_if_train_has_it(tmp_path):
    for folder, expected in (("cat", "cat"), ("images", None)):
        paths = [*(f"train/{file}" for file in FILES), f"test/{folder}/1.png"]
        samples.write_images(tmp_path / folder, paths)
        assert names(load(tmp_path / folder), "test") == [expected]


def test_a_folder_whose_name_is_not_utf8_is_a_class_that_can_be_written(tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    samples.write_images(tmp_path, [file.replace("cat", odd) for file in FILES])
    assert load(tmp_path).class_names["label"][0].encode().startswith(b"caf")


def test_a_table_that_is_not_read_is_named(tmp_path, capsys):
    samples.write_images(tmp_path, ["1.png"])
    (tmp_path / "annotations.xlsx").touch()
    load(tmp_path)
    assert "To read annotations.xlsx" in capsys.readouterr().err


def with_table(folder, header, cell):
    paths = [unicodedata.normalize("NFD", f"train/Été {number}.jpg") for number in range(10)]
    samples.write_images(folder, paths)
    rows = [f"{cell.format(number)},{number % 2}" for number in range(10)]
    (folder / "train.csv").write_text("\n".join([f"{header},label", *rows]))
    return paths


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("path", "train/Été {}.jpg"),
        ("path", "C:\\Users\\me\\train\\Été {}.jpg"),
        ("path", "../input/pets/train/Été {}.jpg"),
        ("image_id", "TRAIN/été {}.JPG"),
        ("ID", "Été {}"),
    ],
)
def test_a_table_from_another_machine_finds_its_files(tmp_path, header, cell):
    paths = with_table(tmp_path, header, cell)
    dataset = load(tmp_path)
    found = {
        path: name
        for split in dataset.splits
        for path, name in zip(dataset.splits[split].ids, names(dataset, split), strict=True)
    }
    assert found == {path: str(number % 2) for number, path in enumerate(paths)}


def test_paths_are_taken_as_written_if_most_of_them_exist(tmp_path):
    paths = with_table(tmp_path, "path", "train/Été {}.jpg")
    samples.write_images(tmp_path, [path.removeprefix("train/") for path in paths])
    (tmp_path / paths[0]).unlink()
    with pytest.raises(JaxclError, match=r"(?s)1 file .*train/Été 0"):
        load(tmp_path)


def test_a_missing_or_ambiguous_file_is_never_taken_for_a_namesake(tmp_path):
    paths = with_table(tmp_path, "id", "Été {}")
    (tmp_path / paths[0]).rename(tmp_path / "Été 0.jpg")
    samples.write_images(tmp_path, ["train/Été 1.png"])
    with pytest.raises(JaxclError, match=r"(?s)2 files.*train/Été 0.*train/Été 1"):
        load(tmp_path)
    with_table(tmp_path, "id", "{}")
    with pytest.raises(JaxclError, match="such as '0', are not in"):
        load(tmp_path)


@pytest.mark.parametrize("keys", [("x_{}", "y_{}"), ("{}_images", "{}_labels")])
def test_one_file_of_arrays_may_hold_all_splits(tmp_path, keys):
    parts = {"train": (IMAGES[:20], LABELS[:20]), "test": (IMAGES[20:], LABELS[20:])}
    plain = from_arrays(tmp_path, **{s: {"image": x, "label": y} for s, (x, y) in parts.items()})
    arrays = {k.format(s): v for s, pair in parts.items() for k, v in zip(keys, pair, strict=True)}
    np.savez(tmp_path / "all.npz", **arrays)
    dataset = load(tmp_path / "all.npz")
    for split in parts:
        assert names(dataset, split) == names(plain, split)
        np.testing.assert_array_equal(dataset.splits[split].digests, plain.splits[split].digests)
