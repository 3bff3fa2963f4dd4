import itertools

import numpy as np
import pytest

import jaxcl
from jaxcl.augment import OverlaySettings, ViewGroup, blend, row_keys, views_of
from jaxcl.data import DataSettings, load_dataset
from tests import samples

INK = {"train": (100, 110, 120), "test": (200, 210, 220)}


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """Grey squares whose level gives away their split and class."""
    folder = tmp_path_factory.mktemp("digits")
    for split, levels in INK.items():
        labels = np.arange(30) % 3
        images = np.ones((30, 6, 6), np.uint8) * np.uint8(levels)[labels, None, None]
        np.savez(folder / f"{split}.npz", image=images, label=labels)
    return str(folder)


def test_the_blend_follows_its_definition():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (2, 8, 8, 3), np.uint8)
    ink = (rng.integers(0, 2, (2, 4, 4, 1)) * [200, 200, 200]).astype(np.uint8)
    expected = images.astype(float)
    centre = expected[:, 2:6, 2:6]
    centre[ink > 0] = (0.7 * centre + 0.3 * ink)[ink > 0]
    assert np.abs(blend(images, ink, 0.3) - expected).max() <= 0.501


def test_each_view_drops_the_digit_by_itself():
    whole = ViewGroup(size=4, crop_area=(1, 1), crop_ratio=(1, 1), jitter_probability=0)
    examples = {
        "image": np.zeros((2000, 4, 4, 3), "B"),
        "overlay": np.full((2000, 2, 2, 3), 255, "B"),
    }
    overlay, keys = (
        OverlaySettings(strength=0.6, drop_probability=0.3),
        row_keys(0, 0, np.arange(2000)),
    )
    views, _ = views_of(examples | {"aspect": np.ones(2000)}, keys, (whole, whole), overlay)
    levels = np.max(views, axis=(2, 3, 4)).round(3)
    np.testing.assert_allclose(np.unique(levels), [0, 0.6])
    assert (levels == 0).mean() == pytest.approx(0.3, abs=0.02)
    assert (levels == 0).all(axis=0).mean() == pytest.approx(0.09, abs=0.02)


def test_digits_give_the_label_and_stay_within_their_split(source, digits):
    settings = DataSettings(
        source=str(source), digits=digits, compose="digit_overlay", image_size=8
    )
    dataset = load_dataset(settings)
    for name, split in dataset.splits.items():
        assert split.overlays.shape[1:] == (4, 4, 3)
        np.testing.assert_array_equal(
            split.overlays[:, 0, 0, 0], np.array(INK[name])[split.columns["label"]]
        )
    np.testing.assert_array_equal(dataset.train.columns["background"], np.arange(60) % 3)


def test_training_and_extraction_see_the_digit_at_its_strength(tiny, digits, tmp_path):
    settings = tiny | {
        "data.compose": "digit_overlay",
        "data.digits": digits,
        "features.baselines": True,
    }
    jaxcl.pretrain(
        {}, tmp_path, settings | {"overlay.strength": 0.5, "overlay.drop_probability": 0.9}
    )
    test = jaxcl.read_features(jaxcl.extract(tmp_path)).splits["test"]
    expected = samples.coloured(13, seed=1)[0].astype(float)
    expected[:, 2:6, 2:6] += np.array(INK["test"])[test.columns["label"], None, None, None]
    expected[:, 2:6, 2:6] /= 2
    np.testing.assert_allclose(255 * test.layers["pixels"], expected.reshape(13, -1), atol=0.501)


def test_two_cues_agree_95_times_in_100_in_training_and_are_balanced_elsewhere(tmp_path, digits):
    source = str(samples.write_arrays(tmp_path, train=1500, test=120))
    settings = DataSettings(
        source=source, digits=digits, compose="two_cues", classes=("red", "blue")
    )
    splits = load_dataset(settings).splits
    shares = {
        "train": [0.9025, 0.0475, 0.0475, 0.0025],
        "validation": [0.25] * 4,
        "test": [0.25] * 4,
    }
    for name, split in splits.items():
        label, tint, side = (split.columns[column] for column in ("label", "background", "object"))
        counts = np.bincount(4 * label + 2 * (tint ^ label) + (side ^ label))
        np.testing.assert_allclose(counts / len(split) * 2, shares[name] * 2)
        np.testing.assert_array_equal(split.images[:, 0, 0, 2] > 115, tint)
        np.testing.assert_array_equal(split.images[:, 15, -1, 0] % 100, 10 * side)
    assert not set(splits["train"].ids) & set(splits["validation"].ids)


def test_urbancars_is_read_from_its_own_layout_without_its_masks(tmp_path):
    folders = [
        "bg-0.95_co_occur_obj-0.95/train",
        "bg-0.5_co_occur_obj-0.5/val",
        "bg-0.5_co_occur_obj-0.5/test",
    ]
    groups = [
        "obj-{}_bg-{}_co_occur_obj-{}".format(*kinds)
        for kinds in itertools.product(("urban", "country"), repeat=3)
    ]
    files = ["000.jpg", "000_mask.png", "000_co_occur_obj_mask.png"]
    samples.write_images(tmp_path, list(map("/".join, itertools.product(folders, groups, files))))
    dataset = load_dataset(DataSettings(source=str(tmp_path)))
    assert {name: len(s) for name, s in dataset.splits.items()} == {
        "train": 8,
        "validation": 8,
        "test": 8,
    }
    test = dataset.splits["test"]
    for row, path in enumerate(test.ids):
        kinds = [
            dataset.class_names[c][test.columns[c][row]] for c in ("label", "background", "object")
        ]
        assert path == "{}/obj-{}_bg-{}_co_occur_obj-{}/000.jpg".format(folders[2], *kinds)


def test_waterbirds_is_read_from_its_own_layout(tmp_path):
    rows = list(itertools.product((0, 1), (0, 1, 2), (0, 1)))
    paths = [f"001.Black_footed_Albatross/{n}.jpg" for n in range(12)]
    samples.write_images(tmp_path, paths)
    lines = [
        f"{n},{paths[n]},{y},{split},{place},/o/ocean/{n}.jpg"
        for n, (y, split, place) in enumerate(rows)
    ]
    (tmp_path / "metadata.csv").write_text(
        "\n".join(["img_id,img_filename,y,split,place,place_filename", *lines])
    )
    dataset = load_dataset(DataSettings(source=str(tmp_path)))
    assert dataset.class_names == {
        "label": ["landbird", "waterbird"],
        "background": ["land", "water"],
    }
    validation = dataset.splits["validation"]
    assert validation.ids.tolist() == [paths[n] for n in (2, 3, 8, 9)]
    assert validation.columns["label"].tolist() == [0, 0, 1, 1]
    assert validation.columns["background"].tolist() == [0, 1, 0, 1]
