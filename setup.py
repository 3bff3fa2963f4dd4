"""Stops an install on a Python that jaxcl cannot run on. All else is in pyproject.toml."""

import sys

# pip's own refusal would give only a range of versions.
if sys.version_info >= (3, 15):
    sys.exit(
        "jaxcl needs Python 3.14, 3.13 or 3.12: Grain and dm-tree have no build for a later one.\n"
        "Get it with `uv python install 3.14`, with `pyenv install 3.14` or from python.org,\n"
        "and make the environment with `python3.14 -m venv --clear .venv`."
    )

if __name__ == "__main__":
    from setuptools import setup

    setup()
