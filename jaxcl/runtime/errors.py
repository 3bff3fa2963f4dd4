"""Errors that a user can act on."""

import difflib
from collections.abc import Iterable


class JaxclError(Exception):
    """A fault in the user's settings, files or run. The command line prints only its message."""


class EveryHostError(JaxclError):
    """One that all hosts raise at the same point, so that they can go on together."""


class BusyError(JaxclError):
    """Another job is using the folder."""


class Stopped(KeyboardInterrupt):
    """A signal stopped training, after a checkpoint was saved."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Says what to write in place of an unknown `name`."""
    choices = list(choices)
    if close := difflib.get_close_matches(name, choices, n=1, cutoff=0.7):
        return f"did you mean {close[0]!r}?"
    return f"choose from {listing(choices)}" if choices else "there are none to choose from"


def unknown(kind: str, name: str, choices: Iterable[str]) -> JaxclError:
    return JaxclError(f"unknown {kind} {name!r}: {suggestion(name, choices)}")


def listing(items: Iterable[object], limit: int = 20) -> str:
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]
