"""The command line: parse, call the library, print."""

import sys
from collections.abc import Sequence

from jaxcl.cli.parser import parse
from jaxcl.runtime.errors import JaxclError

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        options.command(options)
    except (JaxclError, OSError) as error:
        print(f"jaxcl: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("jaxcl: interrupted; the same command resumes", file=sys.stderr)
        return _INTERRUPTED
    return 0
