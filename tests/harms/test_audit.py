import json

import numpy as np
import pytest

import jaxcl
from jaxcl import JaxclError, harms
from jaxcl.cli import main
from jaxcl.harms import comparison, description
from jaxcl.report.audit.tables import audit_summary
from tests import samples

NAMES = np.array(["car", "truck", "<b>$ship$"])
LABELS = np.arange(300) % 3
IDS = np.array([f"photos/{row}.jpg" for row in range(300)])
EXAMPLES = 0.3 * np.random.default_rng(0).normal(size=(300, 8))


def encoder(seed, pull=0.0, shrink=0.0):
    """Moves cars toward trucks by `pull`, and everything toward one point by `shrink`."""
    centres = np.eye(8)[:3] + (1 + shrink) * np.eye(8)[7]
    centres[0] += pull * (centres[1] - centres[0])
    noise = 0.05 * np.random.default_rng(seed).normal(size=EXAMPLES.shape)
    return (centres[LABELS] + EXAMPLES + noise).astype("f")


def values(found, measure, layer="embeddings"):
    return np.array(found["layers"][layer][measure]["value"], float)


@pytest.fixture(autouse=True)
def no_maps(request, monkeypatch):
    if "report" not in request.node.name:
        for module in (comparison, description):
            monkeypatch.setattr(module, "draw_map", lambda *_: {})


def test_the_report_of_a_planted_harm_leads_with_it(tmp_path, capsys):
    for seed in range(6):
        np.save(tmp_path / f"{seed}.npy", encoder(seed, pull=0.6 * (seed < 3)))
    np.save(tmp_path / "labels.npy", NAMES[LABELS])
    files = [str(tmp_path / f"{seed}.npy") for seed in range(6)]
    options = ["--labels", str(tmp_path / "labels.npy"), "--rare", "car", "--out", str(tmp_path)]
    assert main(["audit", *files[:3], "--balanced", *files[3:], *options]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "Harm stands out" in lines[0]
    assert "car lies" in lines[1] and "closer to truck" in lines[1]

    found = json.loads((tmp_path / "audit.json").read_text())
    assert "order of the rows was assumed" in found["notes"][0]
    assert {p["column"] for p in found["pairs"] if p["stands_out"]} == {"car", "truck"}
    sides = [[np.load(file) for file in side] for side in (files[:3], files[3:])]
    expected = harms.representation_harm(*sides, NAMES[LABELS], "car")
    np.testing.assert_allclose(values(found, "rh")[0], expected, atol=1e-5)
    parts = values(found, "allocation") + values(found, "skewed_labels")
    np.testing.assert_allclose(parts, values(found, "total"), atol=1e-5)
    assert values(found, "total")[0, 2] > 0.5 > values(found, "allocation")[0, 2] > 0.1
    with np.load(tmp_path / "matrices.npz") as arrays:
        np.testing.assert_allclose(arrays["embeddings/rh/value"], values(found, "rh"), atol=1e-5)
    page = jaxcl.write_report(tmp_path).read_text()
    assert "&lt;b&gt;$ship$" in page and "<b>" not in page
    assert page.count("data:image/png") == 5


def test_shrinking_as_a_whole_lowers_rh_and_hardly_moves_the_relative_one():
    skewed, balanced = [encoder(s, shrink=2) for s in (0, 1)], [encoder(s) for s in (2, 3)]
    found = jaxcl.audit(skewed, balanced=balanced, labels=LABELS, allocation=False)
    assert values(found, "rh").max() < 0.4
    np.testing.assert_allclose(values(found, "relative_rh"), 1, atol=0.1)
    assert found["null"]["embeddings"]["rh"][0] > 0.9


def test_two_cells_that_move_together_are_one_finding():
    skewed, balanced = [encoder(s, 0.6) for s in range(3)], [encoder(s) for s in range(3, 6)]
    found = jaxcl.audit(skewed, balanced=balanced, labels=NAMES[LABELS], allocation=False)
    pairs = [(pair["row"], pair["column"]) for pair in found["pairs"] if pair["stands_out"]]
    assert (pairs, found["findings"]) == ([("car", "truck")], 1)


def test_one_encoder_a_side_gives_differences_and_never_harm():
    found = jaxcl.audit(encoder(0, 0.8), balanced=encoder(1), labels=NAMES[LABELS])
    assert found["findings"] == 0
    assert {found["pairs"][0]["row"], found["pairs"][0]["column"]} == {"car", "truck"}
    assert "harm" not in audit_summary(found).lower()


def test_rows_are_joined_on_ids_whatever_their_order_and_format(tmp_path):
    order, quick = np.random.default_rng(0).permutation(300), {"allocation": False}
    expected = jaxcl.audit(encoder(0, 0.5), balanced=encoder(1), labels=NAMES[LABELS], **quick)
    test = {"embeddings": encoder(0, 0.5), "id": IDS}
    samples.write_features(
        tmp_path / "a", {"train": test | {"embeddings": -encoder(9)}, "test": test}
    )
    np.savez(tmp_path / "b.npz", vectors=encoder(1)[order], ids=IDS[order])
    lines = [f"{IDS[row]};{NAMES[LABELS[row]]}".replace("/", "\\") for row in order[::-1]]
    (tmp_path / "t.csv").write_text("\r\n".join(["\ufeffID; Kind", "spare;car", *lines]))
    options = {"labels": tmp_path / "t.csv", "label": "Kind", **quick}
    found = jaxcl.audit(tmp_path / "a", balanced=tmp_path / "b.npz", **options)
    assert (found["layers"], found["notes"]) == (expected["layers"], [])


def test_inputs_that_do_not_belong_together_are_refused(tmp_path):
    one, shuffled = {"x": encoder(0), "id": IDS, "label": LABELS}, encoder(1)[::-1][np.argsort(IDS)]
    broken = np.where(np.arange(300)[:, None] == 17, np.nan, encoder(1))
    for balanced, message in [
        (encoder(1)[:299], "299 rows"),
        (shuffled, "no better than chance"),
        (broken, "NaN or infinite in row 17"),
        (encoder(0), "the same embeddings"),
        ({"x": encoder(1), "id": np.char.add("other/", IDS)}, "lacks 300 ids"),
        ({"x": encoder(1), "id": IDS[np.arange(300) // 2]}, "repeats the ids"),
        ({"x": encoder(1), "id": IDS, "label": np.arange(300) // 100}, "other labels"),
        (tmp_path / "absent.npy", "no file"),
    ]:
        with pytest.raises(JaxclError, match=message):
            jaxcl.audit(one, balanced=balanced)
    with pytest.raises(JaxclError, match="no labels"):
        jaxcl.audit(encoder(0))
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(JaxclError, match="belongs to other work"):
        jaxcl.audit(one, out=tmp_path)


def test_the_report_of_one_encoder_describes_and_lists_what_it_left_out(tmp_path):
    sites = np.array(["north", "north", "south"])[np.arange(300) // 3 % 3]
    points = np.where((sites == "south")[:, None], encoder(0, pull=0.9), encoder(0))
    sites[0], sites[1], points[2] = "west", "", 0
    found = jaxcl.audit(
        points, labels={"label": NAMES[LABELS], "site": sites}, groups="site", out=tmp_path
    )
    worst = found["pairs"][0]
    assert (worst["row"], worst["column"], worst["stands_out"]) == ("car / south", "truck", True)
    usable = np.arange(300) > 2
    pull = harms.attribute_pull(points[usable], LABELS[usable], sites[usable], "south", "north")
    assert worst["value"] == pytest.approx(pull[0, 1], abs=1e-5)
    assert found["too_small"] == {"car / west": 1}
    page = (tmp_path / "report.html").read_text()
    for words in (
        f"car and truck lie {1 - pull[0, 1]:.1%} closer together in the group",
        "does not prove a cause",
        "lack a label or a group",
        "all zero",
        "car / west (1)",
    ):
        assert words in page


def test_a_small_class_with_the_same_geometry_loses_no_recall():
    labels = np.repeat([0, 1], [1000, 20])
    points = np.eye(8)[labels] + 0.5 * np.random.default_rng(0).normal(size=(1020, 8))
    found = jaxcl.audit(points, labels=labels)
    for measure in ("errors", "neighbours"):
        large, small = np.diag(values(found, measure))
        assert small > 0.65 and abs(large - small) < 0.2


def test_many_classes_give_a_short_json_that_keeps_the_worst_pair():
    labels, rng = np.arange(1200) % 60, np.random.default_rng(0)
    sides = [np.eye(60)[labels] + 0.05 * rng.normal(size=(1200, 60)) for _ in range(10)]
    for points in sides[:5]:
        points[labels == 57, 41] += 1
    found = jaxcl.audit(sides[:5], balanced=sides[5:], labels=labels, allocation=False)
    shown = found["layers"]["embeddings"]["relative_rh"]
    assert (shown["whole_shape"], np.shape(shown["value"])) == ([60, 60], (24, 24))
    assert shown["stands_out"][shown["rows"].index("57")][shown["columns"].index("41")]
    assert found["findings"] == 1


def test_a_lone_matrix_is_compared_with_the_first_layer_of_a_set():
    layers = {"post": encoder(2), "pre": encoder(0)}
    found = jaxcl.audit(layers, balanced=encoder(1), labels=LABELS, allocation=False)
    expected = harms.representation_harm(encoder(0), encoder(1), LABELS, 0)
    assert list(found["layers"]) == ["pre"]
    np.testing.assert_allclose(values(found, "rh", "pre")[0], expected, atol=1e-5)


def test_groups_from_another_file_do_not_replace_the_embeddings_own_labels(tmp_path):
    sites, own = np.arange(300) // 150, {"x": encoder(0), "id": IDS, "label": NAMES[LABELS]}
    np.save(tmp_path / "site.npy", sites)
    (tmp_path / "t.csv").write_text("\n".join(["id,site", *map("{},{}".format, IDS, sites)]))
    for given in (
        {"groups": str(tmp_path / "site.npy")},
        {"groups": "site", "labels": tmp_path / "t.csv"},
    ):
        found = jaxcl.audit(own, allocation=False, **given)
        assert (found["label"], found["groups"], found["cells"]["car / 1"]) == (
            "label",
            ["site"],
            50,
        )
