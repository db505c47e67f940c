"""The command's arguments."""

from __future__ import annotations

import argparse
import json
import re
import sys
from typing import Any, NoReturn

from tfio_fs import __version__
from tfio_fs.cli.terminal import complain
from tfio_fs.logic.sizes import parse_size


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        sys.exit(2)


def size(text: str) -> int:
    return parse_size(text, "size")


def seconds(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _not_empty(text: str) -> str:
    """A shell variable that is not set must not stand for the default account, or for no rule."""
    if not text:
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def metadata(text: str) -> list[tuple[str, str]]:
    """In either form that `aws` takes. A comma ends a value only where a `name=` follows."""
    if text.lstrip().startswith("{"):
        pairs = list(json.loads(text).items())
    else:
        pairs = [tuple(item.split("=", 1)) for item in re.split(r", *(?=[\w.-]+=)", text)]
    if not all(len(pair) == 2 and isinstance(pair[1], str) for pair in pairs):
        raise argparse.ArgumentTypeError('write it as a=1,b=2 or {"a": "1", "b": "2"}')
    return pairs


def _shared() -> _Parser:
    """With no defaults, or a subcommand's would replace what was given before it."""
    shared = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    add = shared.add_argument_group("options for every command").add_argument
    add("-v", "--verbose", action="store_true", help="log each request")
    add("--json", action="store_true", help="print listings as JSON")
    add("--endpoint-url", dest="endpoint", type=_not_empty, metavar="URL", help="the S3 server")
    add("--profile", type=_not_empty, help="a profile in the AWS configuration files")
    add("--region", type=_not_empty, help="the AWS region")
    add("--no-sign-request", dest="anonymous", action="store_true", help="use S3 with no keys")
    add("--ca-bundle", dest="ca_file", type=_not_empty, metavar="FILE", help="whom S3's TLS trusts")
    return shared


def parse(words: list[str]) -> argparse.Namespace:
    main, commands = _parsers()
    args, left = main.parse_known_args(words)
    if left and "--" not in words:  # a flag between operands, which only a plain parser can take
        at = words.index(args.command)
        chosen = argparse.Namespace(command=args.command)
        return commands[args.command].parse_intermixed_args(words[:at] + words[at + 1 :], chosen)
    return main.parse_args(words) if left else args


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """The whole command's, and each subcommand's."""
    shared = _shared()
    main = _Parser(prog="tfio-fs", description="Files by URI, on any scheme.", parents=[shared])
    main.add_argument("--version", action="version", version=f"tfio-fs {__version__}")
    subparsers = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *switches: tuple[str, ...]) -> Any:
        sub = subparsers.add_parser(
            name, help=summary, description=summary, parents=[shared], conflict_handler="resolve"
        )
        for *flags, meaning in switches:
            sub.add_argument(*flags, action="store_true", help=meaning)
        return sub

    def takes_paths(sub: Any, default: list[str] | None = None) -> None:
        sub.add_argument("paths", nargs="*" if default else "+", default=default, metavar="URI")

    recursive = ("-r", "-R", "--recursive", "include directories and all below them")
    quiet = ("-q", "--quiet", "show no progress, and list no changes")
    human = ("-h", "--human-readable", "show sizes such as 1.5 MiB")
    dry_run = ("--dry-run", "--dryrun", "show what would be done, and change nothing")

    long = ("-l", "--long", "show size and time")
    ls = command("ls", "list directories, or what matches a pattern", long, human, recursive)
    takes_paths(ls, ["."])
    total = ("-s", "--summarize", "show one total for each URI, as is the default")
    takes_paths(command("du", "add up the sizes of files", human, total), ["."])
    takes_paths(command("stat", "describe files"))
    takes_paths(cat := command("cat", "write files to standard output"))
    cat.add_argument("--offset", type=size, default=0, help="where to start, such as 4096 or 1MiB")
    cat.add_argument("--length", type=size, help="the most bytes to write")
    takes_paths(presign := command("presign", "print a URL that works without keys"))
    presign.add_argument(
        "--expires-in", type=seconds, default=3600, metavar="SECONDS", help="by default, 3600"
    )
    presign.add_argument("--method", type=str.upper, choices=["GET", "PUT"], default="GET")

    keep = ("-n", "--no-clobber")
    streams = "- is standard input or output"
    cp = command("cp", f"copy; {streams}", recursive, (*keep, "skip files that exist"), quiet)
    mv = command("mv", f"move; {streams}", recursive, (*keep, "fail rather than replace"), quiet)
    cp.add_argument("--content-type", type=_not_empty, metavar="TYPE", help="such as text/csv")
    cp.add_argument("--metadata", type=metadata, action="extend", help="such as a=1,b=2")
    mv.set_defaults(content_type=None, metadata=None)
    for sub in (cp, mv):
        sub.add_argument("sources", nargs="+", metavar="SOURCE")
        sub.add_argument("target", metavar="TARGET")

    delete = ("--delete", "in the end, delete what only the target has")
    sync = command("sync", "copy the files of a tree that differ", delete, dry_run, quiet)
    for word in ("include", "exclude"):
        sync.add_argument(
            f"--{word}",
            dest="rules",
            action="append",
            type=lambda text, includes=word == "include": (includes, _not_empty(text)),
            metavar="PATTERN",
            help=f"{word} the paths that match; the last match wins",
        )
    sync.add_argument("source", type=_not_empty, metavar="SOURCE")
    sync.add_argument("target", type=_not_empty, metavar="TARGET")

    force = ("-f", "--force", "ignore what does not exist")
    root = ("--no-preserve-root", "allow emptying a bucket or a filesystem's root")
    takes_paths(command("rm", "remove, by name or pattern", recursive, force, dry_run, root))
    parents = ("-p", "--parents", "make parents too, and accept an existing directory")
    takes_paths(command("mkdir", "make directories", parents))

    command("schemes", "list the schemes, what each offers and where it comes from")
    cache = command("cache", "measure or clear the disk cache")
    cache.add_argument("action", choices=["size", "clear"])
    cache.add_argument("--dir", help="the cache's directory; by default, TFIO_FS_CACHE_DIR")
    command("conformance", "test a scheme against the contract; other flags go to pytest")
    return main, subparsers.choices
