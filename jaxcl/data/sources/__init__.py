"""Finds the reader for a source."""

from collections.abc import Callable

from jaxcl.data.dataset import Source
from jaxcl.data.settings import DataSettings
from jaxcl.data.sources import archives, arrays, digits, folders, layouts, tables, text, tfds
from jaxcl.runtime.errors import JaxclError, listing, suggestion
from jaxcl.runtime.parts import find_part
from jaxcl.storage.files import as_path, is_remote

# A built-in or user's source returns, for each split, the arrays that an .npz file would hold.
SOURCES: dict[str, Callable[[DataSettings], arrays.SplitArrays]] = {
    "digits_on_photos": digits.digits_on_photos,
}


def is_path(source: str) -> bool:
    """Tells a file or folder from the name of a source."""
    if source in SOURCES or source.startswith("tfds:"):
        return False
    return is_remote(source) or ":" not in source or as_path(source).exists()


def read_source(settings: DataSettings) -> Source:
    if settings.tokenizer:
        path = as_path(settings.source)
        if not (path.exists() and (found := tables.find_tables(path, settings))):
            raise JaxclError(
                f"a text encoder needs a table as data.source, and {settings.source!r} is neither "
                f"a file ({listing(tables.SUFFIXES)}) nor a folder with one named train"
            )
        return text.read(found, settings)
    if settings.source.startswith("tfds:"):
        return tfds.read(settings.source.removeprefix("tfds:"), settings)
    if not is_path(settings.source):
        make_arrays = find_part("data source", settings.source, SOURCES)
        return arrays.from_arrays(make_arrays(settings), settings)
    path = as_path(settings.source)
    if not path.exists():
        raise JaxclError(
            f"data.source {settings.source!r} is not a folder, a file or tfds:NAME. "
            f"For a built-in set, {suggestion(settings.source, SOURCES)}"
        )
    if path.suffix.lower() == ".zip" and not path.is_dir():
        path = archives.unpacked(path)
    if files := arrays.find_files(path, settings):
        return arrays.read(files, settings)
    if path.is_dir() and (published := layouts.read_published(path, settings)):
        return published
    if found := tables.find_tables(path, settings):
        return tables.read(found, settings)
    if not path.is_dir():
        raise JaxclError(
            f"{path} is not a folder, an .npz or .zip file, or a table "
            f"({listing(tables.SUFFIXES)}): unpack it, or save it as one of those"
        )
    if (path / "dataset_info.json").exists() and (path / "features.json").exists():
        return tfds.read_folder(path, settings)
    return folders.read(path, settings)
