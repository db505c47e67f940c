"""The `tfio-fs` command: its arguments and exit status."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from tfio_fs import __version__
from tfio_fs.cli import commands, signals
from tfio_fs.cli.terminal import complain
from tfio_fs.errors import redact
from tfio_fs.logic.sizes import parse_size


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        sys.exit(2)


def size(text: str) -> int:
    return parse_size(text, "size")


def _parser() -> argparse.ArgumentParser:
    shared = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("-v", "--verbose", action="store_true", help="log each request")
    shared.add_argument("--json", action="store_true", help="print listings as JSON")
    parser = _Parser(prog="tfio-fs", description="Files by URI, on any scheme.", parents=[shared])
    parser.add_argument("--version", action="version", version=f"tfio-fs {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *switches: tuple[str, ...]) -> Any:
        sub = subparsers.add_parser(name, help=summary, description=summary, parents=[shared])
        for *flags, meaning in switches:
            sub.add_argument(*flags, action="store_true", help=meaning)
        return sub

    recursive = ("-r", "-R", "--recursive", "include directories and all below them")
    quiet = ("-q", "--quiet", "show no progress bar")
    keep = ("-n", "--no-clobber", "fail rather than replace a file")
    long = ("-l", "--long", "show size and time")
    command("ls", "list directories, or what matches a pattern", long, recursive).add_argument(
        "paths", nargs="*", default=["."], metavar="URI"
    )
    command("stat", "describe files").add_argument("paths", nargs="+", metavar="URI")
    cat = command("cat", "write files to standard output")
    cat.add_argument("--offset", type=size, default=0, help="where to start, such as 4096 or 1MiB")
    cat.add_argument("--length", type=size, help="the most bytes to write")
    cat.add_argument("paths", nargs="+", metavar="URI")
    for name, summary in (("cp", "copy"), ("mv", "move")):
        sub = command(name, f"{summary}; - is standard input or output", recursive, keep, quiet)
        sub.add_argument("sources", nargs="+", metavar="SOURCE")
        sub.add_argument("target", metavar="TARGET")
    force = ("-f", "--force", "ignore what does not exist")
    root = ("--no-preserve-root", "allow emptying a bucket or a filesystem's root")
    command("rm", "remove", recursive, force, root).add_argument("paths", nargs="+", metavar="URI")
    parents = ("-p", "--parents", "make parents too, and accept an existing directory")
    command("mkdir", "make directories", parents).add_argument("paths", nargs="+", metavar="URI")
    command("schemes", "list the schemes, what each offers and where it comes from")
    cache = command("cache", "measure or clear the disk cache")
    cache.add_argument("action", choices=["size", "clear"])
    cache.add_argument("--dir", help="the cache_dir; by default, TFIO_FS_CACHE_DIR")
    command("conformance", "test a scheme against the contract; other flags go to pytest")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["conformance"]:
        from tfio_fs.testing.runner import main as run_suite

        return run_suite(words[1:])
    args = _parser().parse_args(words)
    if verbose := getattr(args, "verbose", False):
        import logging

        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("tfio_fs").setLevel(logging.DEBUG)
    signals.install()
    gc.set_threshold(100_000)  # loading boto3 makes many objects, and no garbage
    atexit.register(gc.freeze)
    try:
        try:
            return commands.run(args)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would flush again
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        complain(error)
        return 1
    except Exception as error:  # a plugin's own, for example
        if verbose:
            raise
        complain(redact(f"{type(error).__name__}: {error} (-v shows where)"))
        return 1
