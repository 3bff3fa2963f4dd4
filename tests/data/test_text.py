import json
import shutil

import numpy as np
import pyarrow.parquet
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import jaxcl
from jaxcl import JaxclError
from jaxcl.data import DataSettings, load_dataset
from jaxcl.storage.run_folder import RunFolder

WORDS = ["?", "law", "court", "ward", "drug", "the", "a", "café", ","]
RNG = np.random.default_rng(0)
ROWS = [
    {
        "id": f"doc {row}",
        "Text": " ".join(
            [*RNG.choice(WORDS[1 + 2 * (row % 2) :][:2], 3), *RNG.choice(WORDS[5:], row % 7)]
        ),
        "label": ["lawyer", "nurse"][row % 2],
        "split": "test" if row >= 40 else "train",
    }
    for row in range(52)
]
SIZES = {"vocabulary": 9, "width": 8, "depth": 1, "heads": 2, "feedforward": 8, "positions": 8}


@pytest.fixture
def folder(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (tmp_path / "model").mkdir()
    tokenizer.save(str(tmp_path / "model" / "tokenizer.json"))
    (tmp_path / "t.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "t.parquet")
    lines = [",".join(f'"{cell}"' for cell in row) for row in [ROWS[0], *map(dict.values, ROWS)]]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    return tmp_path


def load(folder, name):
    return load_dataset(
        DataSettings(source=str(folder / name), tokenizer=str(folder / "model"), max_tokens=8)
    )


def test_csv_json_lines_and_parquet_give_the_same_tokens(folder):
    found = [load(folder, name) for name in ("t.csv", "t.jsonl", "t.parquet")]
    assert len({dataset.digest for dataset in found}) == 1
    test = found[0].splits["test"]
    assert test.ids.tolist() == [row["id"] for row in ROWS[40:]]
    for position, row in zip(test.positions, ROWS[40:], strict=True):
        expected = [*map(WORDS.index, row["Text"].split()), *[-1] * 8][:8]
        assert test.tokens[position].tolist() == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.jsonl", '{"text": "a"}\n[1]', "line 2: not a JSON object"),
        ("x.jsonl", '{"text": "a"}\n{"label": 1}', "1 row with no text"),
        ("x.csv", "body,label\na,b", "set data.text_key"),
        ("x.csv", 'label,text\na,"the law\nb,the "court"\na,drug', "line 2: .* check its quotes"),
        ("x.parquet", "text", "as Parquet"),
        ("x.txt", "a", "needs a table"),
    ],
)
def test_a_faulty_table_is_refused(folder, name, content, message):
    (folder / name).write_text(content)
    with pytest.raises(JaxclError, match=message):
        load(folder, name)


def test_simcse_runs_alike_on_1_and_4_devices_and_keeps_its_tokenizer(folder, tiny):
    settings = tiny | {f"model.bert.{key}": size for key, size in SIZES.items()}
    settings |= {"data.source": str(folder / "t.csv"), "data.tokenizer": str(folder / "model")}
    settings |= {"model.weights": None, "data.max_tokens": 8, "checkpoint.every_steps": None}
    results = jaxcl.run("simcse", folder / "1", settings)
    assert results["layers"]["pre"]["linear"]["top1"] > 0.8
    jaxcl.pretrain(
        "simcse", folder / "4", settings | {"devices.count": 4, "data.placement": "stream"}
    )
    one, four = ([row["loss"] for row in RunFolder(folder / n).read_metrics()] for n in "14")
    np.testing.assert_allclose(four, one, rtol=1e-3)

    shutil.rmtree(folder / "model")
    again = jaxcl.extract(folder / "1", data=folder / "t.parquet", out=folder / "again")
    expected = np.load(folder / "1/features/test/pre.npy")
    np.testing.assert_allclose(np.load(again / "test/pre.npy"), expected, atol=1e-5)
