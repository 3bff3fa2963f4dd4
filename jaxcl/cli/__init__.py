"""The command line: parse, call the library, print."""

import contextlib
import io
import os
import signal
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

from jaxcl.cli.parser import parse
from jaxcl.runtime.errors import BusyError, EveryHostError, JaxclError, Stopped, first_line

_SIGNALLED = 128


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _execute(parse(sys.argv[1:] if arguments is None else arguments))
    except (JaxclError, OSError) as error:
        print(f"jaxcl: error: {error}", file=sys.stderr)
        return 1
    except Stopped as stop:
        print(f"jaxcl: stopped; {stop}; the same command resumes", file=sys.stderr)
        return _SIGNALLED + stop.signal
    except KeyboardInterrupt:
        print("jaxcl: interrupted; the same command resumes", file=sys.stderr)
        return _SIGNALLED + signal.SIGINT
    return 0


def _execute(options: Namespace) -> None:
    if "coordinator" not in options:
        return options.command(options)
    from jaxcl.runtime import hosts

    hosts.connect_hosts(options.coordinator, options.hosts, options.host, options.host_timeout)
    try:
        with contextlib.redirect_stdout(sys.stdout if hosts.is_leader() else io.StringIO()):
            return options.command(options)
    except (EveryHostError, BusyError, Stopped):
        raise
    except (Exception, KeyboardInterrupt) as error:
        if not hosts.are_several():
            raise
        # The others are waiting for this host, and an ordinary exit would wait for them.
        if not isinstance(error, JaxclError | OSError):
            traceback.print_exc()
        cause = first_line(error) or type(error).__name__
        advice = "This host or another has stopped; the same command on all of them resumes"
        print(f"jaxcl: error: {cause}\n{advice}", file=sys.stderr, flush=True)
        os._exit(1)
