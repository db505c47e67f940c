"""The `tfio-fs` command, and its exit status."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from tfio_fs import errors
from tfio_fs.cli import arguments, commands, signals
from tfio_fs.cli.terminal import complain


def _drop_output() -> None:
    """Discard buffered output, which exit would flush into a pipe that may be closed or full."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(args: Namespace) -> int:
    try:
        status = commands.run(args)
    except Exception:
        sys.stdout.flush()
        raise
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["conformance"]:
        from tfio_fs.testing.runner import main as run_suite

        return run_suite(words[1:])
    args = arguments.parse(words)
    if verbose := getattr(args, "verbose", False):
        import logging

        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("tfio_fs").setLevel(logging.DEBUG)
    gc.set_threshold(100_000)  # loading boto3 makes many objects, and no garbage
    atexit.register(gc.freeze)
    try:
        signals.install()
        return _run(args)
    except signals.Stopped as stop:
        # A signal can come just as a `with` block ends, and the user knows what it discards.
        warnings.simplefilter("ignore", errors.DiscardedWriteWarning)
        _drop_output()
        return 128 + stop.number
    except OSError as error:
        _drop_output()
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        complain(error)
        return 1
    except Exception as error:  # a plugin's own, for example
        if verbose:
            import traceback

            sys.stderr.write(errors.redact(traceback.format_exc()))
        else:
            complain(f"{type(error).__name__}: {error} (-v shows where)")
        return 1
