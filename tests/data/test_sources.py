import shutil

import numpy as np
import pyarrow.parquet
import pytest

from jaxcl import JaxclError
from jaxcl.data import DataSettings, load_dataset
from jaxcl.data.decoding import decode
from jaxcl.data.decoding.pixels import Pixels
from jaxcl.data.splits import hold_out
from tests import samples

IMAGES, LABELS = samples.coloured(30)


def load(source, **settings):
    return load_dataset(DataSettings(source=str(source), image_size=8, **settings))


def pixels(split):
    return Pixels.for_evaluation(split, DataSettings(image_size=8))[np.arange(len(split))]


def names(dataset, split, column="label"):
    known = [*dataset.class_names[column], None]
    return [known[code] for code in dataset.splits[split].columns[column]]


def from_arrays(folder, **splits):
    for name, arrays in splits.items():
        np.savez(folder / f"{name}.npz", **arrays)
    return load(folder)


def test_arrays_keep_their_order_names_and_further_columns(source):
    dataset = load(source)
    np.testing.assert_array_equal(pixels(dataset.train), samples.coloured(60)[0])
    assert names(dataset, "test")[:4] == ["red", "green", "blue", "red"]
    assert names(dataset, "test", "half")[:3] == ["0", "1", "0"]
    assert (dataset.evaluation, dataset.train.ids[11]) == ("test", "train/11")


@pytest.mark.parametrize(
    "images", [IMAGES.transpose(0, 3, 1, 2), IMAGES / 255, IMAGES.astype("f"), IMAGES.astype(int)]
)
def test_other_array_layouts_give_the_same_pixels(tmp_path, images):
    np.testing.assert_array_equal(
        pixels(from_arrays(tmp_path, train={"image": images}).train), IMAGES
    )


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.array([2, 10, 700])[LABELS], ["2", "10", "700"]),
        (np.array(["a", "b", "c"])[LABELS], ["a", "b", "c"]),
        (np.eye(3)[LABELS], ["0", "1", "2"]),
        (LABELS[:, None].astype(float), ["0", "1", "2"]),
    ],
)
def test_labels_may_be_gapped_text_one_hot_or_floats(tmp_path, labels, classes):
    split = {"image": IMAGES, "label": labels}
    dataset = from_arrays(tmp_path, train=split, test=split)
    assert dataset.class_names["label"] == classes
    np.testing.assert_array_equal(dataset.train.columns["label"], LABELS)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": IMAGES / 100 - 1}, "not normalised"),
        ({"image": IMAGES, "label": LABELS[:7]}, "30 images but 7"),
        ({"pictures": IMAGES}, "data.image_key to one of pictures"),
        ({"image": IMAGES.reshape(30, -1)}, "shape"),
        ({"image": IMAGES, "label": LABELS.astype(object)}, "arrays of numbers or text"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(tmp_path, arrays, message):
    with pytest.raises(JaxclError, match=message):
        from_arrays(tmp_path, train=arrays)


def test_a_column_of_minus_one_and_one_has_two_classes(tmp_path):
    train = {"image": IMAGES, "label": LABELS, "smiling": np.resize([-1, 1], 30)}
    dataset = from_arrays(tmp_path, train=train, test={"image": IMAGES, "label": LABELS})
    assert names(dataset, "train", "smiling") == ["-1", "1"] * 15
    assert names(dataset, "test", "smiling") == [None] * 30


def test_scoring_falls_from_test_to_validation_to_a_hold_out_and_minus_one_is_no_class(tmp_path):
    train = {"image": IMAGES, "label": np.where(np.arange(30) < 3, -1, LABELS)}
    blank = {"image": IMAGES, "label": np.full(30, -1)}
    dataset = from_arrays(tmp_path, train=train)
    assert (dataset.evaluation, len(dataset.train), len(dataset.splits["test"])) == ("test", 24, 6)
    assert "hold-out" in dataset.evaluation_note
    assert dataset.class_names["label"] == ["0", "1", "2"]
    assert None not in names(dataset, "test")
    assert from_arrays(tmp_path, test=blank).evaluation == "holdout"
    dataset = from_arrays(tmp_path, val=train)
    assert (dataset.evaluation, dataset.for_validation.sum()) == ("validation", 3)
    dataset = from_arrays(tmp_path, test=train)
    assert (dataset.evaluation, dataset.for_validation.sum()) == ("test", 0)


def test_a_hold_out_is_stratified_seeded_and_keeps_duplicates_together():
    digests = np.random.default_rng(0).integers(0, 300, 1000)
    labels = np.where(digests == digests[0], 9, digests % 3)
    held = hold_out(labels, digests, 0.2, seed=0)
    assert not set(digests[held]) & set(digests[~held])
    assert all(0.15 < held[labels == label].mean() < 0.25 for label in range(3))
    assert not held[labels == 9].any()
    assert (held == hold_out(labels, digests, 0.2, 0)).all()
    assert (held != hold_out(labels, digests, 0.2, 1)).any()


def test_any_source_can_be_cut_to_classes(source):
    dataset = load(source, classes=("blue", "0"))
    assert names(dataset, "test")[:3] == ["red", "blue", "red"]
    np.testing.assert_array_equal(pixels(dataset.train)[1], samples.coloured(60)[0][2])
    with pytest.raises(JaxclError, match="did you mean 'blue'"):
        load(source, classes=("bleu",))


def test_splits_share_one_numbering_when_test_lacks_a_class_or_has_another(tmp_path):
    paths = [
        "train/ant/1.png",
        "train/bee/1.png",
        "train/cat/x/1.PNG",
        "Test/cat/1.jpg",
        "Test/é b/1.png",
    ]
    images = samples.write_images(tmp_path, paths)
    dataset = load(tmp_path)
    assert dataset.class_names["label"] == ["ant", "bee", "cat", "é b"]
    assert names(dataset, "test") == ["cat", "é b"]
    assert dataset.unseen_classes() == ["é b"]
    assert dataset.train.ids.tolist() == paths[:3]
    np.testing.assert_array_equal(pixels(dataset.splits["test"]), images[3:])


def test_clutter_is_not_data(tmp_path, capsys):
    paths = [f"{split}/{name}/1.png" for split in ("train", "test") for name in "ab"]
    samples.write_images(tmp_path, paths)
    clean = load(tmp_path)
    clutter = ["train/.ipynb_checkpoints/1.png", "train/a/._1.png", "__MACOSX/train/a/1.png"]
    samples.write_images(tmp_path, [*clutter, "train/a/Thumbs.db", "train/.DS_Store", "README.txt"])
    (tmp_path / "train" / "a" / "loop").symlink_to(tmp_path / "train")
    assert load(tmp_path).digest == clean.digest
    assert "1 .db file" in capsys.readouterr().err


def test_folders_without_labels(tmp_path):
    samples.write_images(tmp_path, ["flat/1.png", "flat/2.png", "trips/a/1.png", "trips/b/2.png"])
    assert load(tmp_path / "flat").evaluation is None
    dataset = load(tmp_path / "trips", folders_are_classes=False)
    assert (dataset.evaluation, dataset.train.ids.tolist()) == (None, ["a/1.png", "b/2.png"])


def test_every_broken_file_is_named_and_skipped_only_on_request(tmp_path, capsys):
    samples.write_images(tmp_path, [f"{name}/{n}.png" for name in "ab" for n in range(5)], size=32)
    (tmp_path / "a/1.png").write_bytes((tmp_path / "a/1.png").read_bytes()[:500])
    (tmp_path / "b/2.png").write_bytes(b"")
    (tmp_path / "b/9.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(JaxclError, match=r"(?s)3 files.*a/1.png.*b/2.png.*b/9.heic: HEIC"):
        load(tmp_path)
    assert sum(map(len, load(tmp_path, skip_broken=True).splits.values())) == 8
    assert "by label: b 2, a 1" in capsys.readouterr().err


def test_files_are_checked_once_identity_is_content_and_a_change_is_noticed(tmp_path, monkeypatch):
    samples.write_images(tmp_path / "a", ["1.png", "2.png", "3.png"])
    first = load(tmp_path / "a")
    assert load(shutil.copytree(tmp_path / "a", tmp_path / "b")).digest == first.digest
    inspected, inspect = [], decode.inspect
    monkeypatch.setattr(decode, "inspect", lambda content: inspected.append(1) or inspect(content))
    before = pixels(load(tmp_path / "a").train)
    assert not inspected
    shutil.copy(tmp_path / "a/1.png", tmp_path / "a/3.png")
    changed = load(tmp_path / "a")
    assert (len(inspected), changed.digest == first.digest) == (1, False)
    np.testing.assert_array_equal(pixels(changed.train), before[[0, 1, 0]])


TABLE = "path,label,Skin Tone,split\na/1.png,cat,dark,train\na/2.png,dog,,train\nb/3.png,-1,dark,train\nb/4.png,dog,pale,test\n"  # noqa: E501


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace("\n", "\r\n").replace("/", "\\"),
        "My images\n\n" + TABLE.replace(",", "\t").replace("path", " Path ") + "\t\t\t\n",
        TABLE.replace(",", ", ").replace("a/", "./a/").replace("test", "Test"),
    ],
)
def test_a_table_gives_labels_groups_and_splits_however_it_was_saved(tmp_path, text):
    images = samples.write_images(tmp_path, ["b/4.png", "b/3.png", "a/2.png", "a/1.png"])
    (tmp_path / "metadata.csv").write_bytes(text.encode())
    dataset = load(tmp_path)
    assert dataset.train.ids.tolist() == ["a/1.png", "a/2.png", "b/3.png"]
    assert names(dataset, "train") == ["cat", "dog", None]
    assert names(dataset, "train", "skin_tone") == ["dark", None, "dark"]
    assert names(dataset, "test") == ["dog"]
    np.testing.assert_array_equal(pixels(dataset.train), images[:0:-1])


@pytest.mark.parametrize(
    "tables", [("train.csv", "test.csv"), ("train/metadata.csv", "test/metadata.csv")]
)
def test_each_split_may_have_its_own_table(tmp_path, tables):
    samples.write_images(tmp_path, ["train/1.png", "train/2.png", "test/1.png"])
    (tmp_path / tables[0]).write_text("file_name,id,species\n2.png,7,owl\n1.png,8,jay\n")
    (tmp_path / tables[1]).write_text("file_name,id,species\n1.png,9,owl\n")
    with pytest.raises(JaxclError, match="which column is the label"):
        load(tmp_path)
    dataset = load(tmp_path, label="Species")
    assert dataset.train.ids.tolist() == ["train/2.png", "train/1.png"]
    assert names(dataset, "train") == names(dataset, "train", "species") == ["owl", "jay"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("picture,label\n1.png,a\n", "set data.image_key"),
        ("path,label\n1.png,a\n1.png,b\n", "more than once: 1.png"),
        ("path,label\n1.png,a,b\n", "line 2: 3 cells under 2"),
        ("path,label\n1.png,a\n2.png,b\n", "2.png: No such file"),
        ("path,split\n1.png,train\n2.png,trian\n", "1 row with the split 'trian'"),
        ("path,split\n1.png,0\n", "set data.train_split"),
        ("path,label\n1.png,caf\xe9\n", "save it as CSV UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, message):
    samples.write_images(tmp_path, ["1.png"])
    (tmp_path / "metadata.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(JaxclError, match=message):
        load(tmp_path)


def test_images_inside_a_parquet_table_are_refused_unless_it_gives_their_paths(tmp_path):
    samples.write_images(tmp_path, ["1.png"])
    row = {"image": {"bytes": (tmp_path / "1.png").read_bytes()}, "label": "cat"}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "train.parquet")
    with pytest.raises(JaxclError, match=r"'image' of .* holds bytes"):
        load(tmp_path)
    row["path"] = "1.png"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "train.parquet")
    assert load(tmp_path).class_names == {"label": ["cat"]}


def test_no_digit_of_the_demonstration_is_missing_and_it_is_the_same_each_time():
    dataset = load("digits_on_photos")
    assert dataset.class_names["label"] == list("0123456789")
    assert dataset.digest == load("digits_on_photos").digest
    with pytest.raises(JaxclError, match="did you mean 'digits_on_photos'"):
        load("digit_on_photos")
