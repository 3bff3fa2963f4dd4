"""Texts in a table, with any number of label and group columns, as rows of tokens."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from jaxcl.data.dataset import Source, Split
from jaxcl.data.labels import clean_text, column_name
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources import tables
from jaxcl.data.sources.table_file import read_table
from jaxcl.runtime.errors import JaxclError, counted
from jaxcl.storage.digests import row_digests
from jaxcl.storage.hub import model_file

PADDING = -1
_TEXT_COLUMNS = ("text", "sentence", "hard_text", "content")
_TEXTS_AT_ONCE = 10_000


class Tokens:
    """Is to texts what `Pixels` is to images."""

    def __init__(self, split: Split, tokens: np.ndarray) -> None:
        self.split, self._tokens, self.nbytes = split, tokens, tokens.nbytes

    def examples(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"tokens": self._tokens[self.split.positions[rows]]}


def tokenizer_file(settings: DataSettings) -> epath.Path:
    return model_file("data.tokenizer", str(settings.tokenizer), "tokenizer.json")


def vocabulary_size(settings: DataSettings) -> int:
    return _tokenizer(settings).get_vocab_size()


def _tokenizer(settings: DataSettings) -> Any:
    from tokenizers import Tokenizer

    path = tokenizer_file(settings)
    try:
        return Tokenizer.from_buffer(path.read_bytes())
    except ValueError as error:
        raise JaxclError(f"cannot read {path} as a tokenizer: {error}") from error


def tokenise(texts: list[str], settings: DataSettings) -> np.ndarray:
    """Gives int32 (texts, data.max_tokens), cut or padded on the right."""
    tokenizer = _tokenizer(settings)
    tokenizer.no_padding()
    tokenizer.enable_truncation(settings.max_tokens)
    tokens = np.full((len(texts), settings.max_tokens), PADDING, np.int32)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        some = [clean_text(text) for text in texts[start : start + _TEXTS_AT_ONCE]]
        for row, encoded in enumerate(tokenizer.encode_batch_fast(some), start):
            tokens[row, : len(encoded)] = encoded.ids
    return tokens


def read(found: tables.Tables, settings: DataSettings) -> Source:
    splits: dict[str, Split] = {}
    for name, file in found.files.items():
        whole, given = _read_one(file, settings)
        rows: Mapping[str, np.ndarray | slice] = {name or "train": slice(None)}
        if name is None and given is not None:
            rows = tables.split_rows(file, given, settings, is_stated=True)
        splits |= {split: whole.take(np.arange(len(whole))[rows[split]]) for split in rows}
    return Source(splits)


def _read_one(file: epath.Path, settings: DataSettings) -> tuple[Split, np.ndarray | None]:
    keys = [column_name(settings.text_key)] if settings.text_key else _TEXT_COLUMNS
    columns = read_table(file, keys, "set data.text_key to the column of texts")
    texts = columns.pop(next(key for key in keys if key in columns)).tolist()
    if "" in texts:
        raise JaxclError(f"{file} has {counted(texts.count(''), 'row')} with no text")
    tokens, positions = tokenise(texts, settings), np.arange(len(texts))
    ids = columns.pop(column_name("id"), np.array([f"{file.stem}/{row}" for row in positions]))
    given = columns.pop("split", None)
    split = Split(
        images=np.empty(0),
        positions=positions,
        ids=ids.astype(str),
        digests=row_digests(tokens),
        sizes=np.zeros((len(texts), 2), int),
        columns=columns,
        tokens=tokens,
    )
    return split, given
