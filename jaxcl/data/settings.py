"""The `data` section of a config."""

from pathlib import Path
from typing import Annotated, Literal

from etils import epath
from pydantic import AfterValidator, Field

from jaxcl.runtime.settings import (
    FROM_TEXT,
    INCIDENTAL,
    Count,
    Items,
    NonNegative,
    Seed,
    Settings,
    Share,
    Side,
)
from jaxcl.storage.files import as_path, cache_home

_USUAL_SIDE = 32
_STORED_SCALE = 10 / 7  # 320 pixels for views of 224: small crops need detail to spare.


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("give the value for black, and then a higher one for white")
    return bounds


class DataSettings(Settings):
    # These say where the data is and how to read it. What they yield is identified by its content.
    source: Annotated[str, Field(min_length=1), INCIDENTAL] = "digits_on_photos"
    tfds_dir: Annotated[str | None, INCIDENTAL] = None
    image_key: Annotated[str | None, INCIDENTAL] = None
    text_key: Annotated[str | None, INCIDENTAL] = None
    tokenizer: Annotated[str | None, INCIDENTAL] = None
    train_split: Annotated[str | None, INCIDENTAL] = None
    validation_split: Annotated[str | None, INCIDENTAL] = None
    test_split: Annotated[str | None, INCIDENTAL] = None
    folders_are_classes: Annotated[bool, INCIDENTAL] = True
    digits: Annotated[str, INCIDENTAL] = "tfds:mnist"
    skip_broken: Annotated[bool, INCIDENTAL] = False

    compose: Literal["digit_overlay", "two_cues"] | None = None
    label: str | None = None
    classes: Items[str] = ()
    holdout_share: Share = 0.2
    validation_share: Share = 0.1
    split_seed: Seed = 0
    image_size: Side | None = None
    channels: Count | None = None
    pixel_range: Annotated[tuple[float, float], FROM_TEXT, AfterValidator(_rising)] | None = None
    pixel_type: str | None = None  # Of the samples that the range is for.
    stored_size: Side | None = None
    max_tokens: Annotated[int, Field(ge=3)] = 64

    placement: Annotated[Literal["auto", "device", "stream"], INCIDENTAL] = "auto"
    workers: Annotated[Count | None, INCIDENTAL] = None
    cache_dir: Annotated[str | None, INCIDENTAL] = None
    cache_gib: Annotated[NonNegative, INCIDENTAL] = 50
    index_dir: Annotated[str | None, INCIDENTAL] = None

    @property
    def side(self) -> int:
        return self.image_size or _USUAL_SIDE

    @property
    def largest_stored_side(self) -> int:
        return self.stored_size or round(self.side * _STORED_SCALE)

    def for_source(self, source: str) -> "DataSettings":
        """Keeps the preprocessing and this machine's folders, and nothing about the old source."""
        kept = (
            *("image_size", "channels", "tokenizer", "max_tokens", "digits"),
            *(("pixel_range", "pixel_type") if self.pixel_range else ()),
            *("tfds_dir", "workers", "cache_dir", "cache_gib", "index_dir"),
        )
        return DataSettings(source=source, **{name: getattr(self, name) for name in kept})

    def named_splits(self) -> dict[str, str]:
        """Maps our name for a split to the source's, where the user gave one."""
        names = {
            "train": self.train_split,
            "validation": self.validation_split,
            "test": self.test_split,
        }
        return {ours: theirs for ours, theirs in names.items() if theirs is not None}

    def cache_folder(self) -> Path:
        return Path(as_path(self.cache_dir)) if self.cache_dir else cache_home() / "images"

    def index_folder(self) -> epath.Path:
        return as_path(self.index_dir or cache_home() / "index")
