"""`cat`, `cp`, `mv` and `sync`."""

from __future__ import annotations

import json
import posixpath
import sys
from argparse import Namespace
from functools import partial
from typing import Any

from tfio_fs import errors
from tfio_fs.cli.operands import attempt, describe, each, expand, has_wildcards, is_root, store_of
from tfio_fs.cli.terminal import Bar, progress_bar, reporting_to, show
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileStat
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import Filter

_CHUNK = 1 << 20


def _to_stdout(path: str, offset: int = 0, length: int | None = None) -> None:
    left = sys.maxsize if length is None else length
    with sys.stdin.buffer if path == "-" else env.open(path, "rb") as file:
        if offset and file.seekable():
            file.seek(offset)
        else:
            while offset and (skipped := file.read(min(_CHUNK, offset))):
                offset -= len(skipped)
        while left and (chunk := file.read(min(_CHUNK, left))):
            sys.stdout.buffer.write(chunk)
            left -= len(chunk)


def cat(args: Namespace) -> int:
    def one(path: str) -> int:
        return each(expand(path), lambda match: _to_stdout(match, args.offset, args.length))

    return each(args.paths, one)


def _attributes(args: Namespace) -> dict[str, Any]:
    metadata = None if args.metadata is None else dict(args.metadata)
    return {"content_type": args.content_type, "metadata": metadata}


def _from_stdin(args: Namespace, bar: Bar | None) -> None:
    with env.open(args.target, "xb" if args.no_clobber else "wb", **_attributes(args)) as file:
        while chunk := sys.stdin.buffer.read(_CHUNK):
            file.write(chunk)
            if bar:
                bar.advance("-", len(chunk))


def _inside(directory: str, source: str) -> str:
    spelled = source.partition("?")[0] if uris.split(source)[0] in ("http", "https") else source
    name = posixpath.basename(spelled.rstrip("/"))
    return posixpath.join(directory, name) if uris.is_plain(name) else directory


def _nests(target: str, moving: bool, is_tree: bool, several: bool) -> bool:
    """Whether the sources go inside the target, rather than becoming it.

    A tree that is copied to a plain name becomes that name, so a second run gives the same tree.
    """
    must_be_directory = several or is_root(target) or uris.names_directory(f"/{target}")
    if is_tree and not (must_be_directory or moving):
        return False
    found = None
    with errors.ignoring(*errors.ABSENT, errors.PermissionDeniedError):
        found = describe(target)
    if found and found.is_directory:
        return True
    if not must_be_directory or (is_tree and not several and not found):
        return False
    if found or not store_of(target).implicit_parents:
        env.listdir(target)  # which raises the reason
    return True


def _copied_as_one_file(args: Namespace, bar: Bar | None) -> bool:
    """Try the usual case first, which saves a look at the source and one at the target."""
    source = args.sources[0]
    is_plain = len(args.sources) == 1 and not (source.endswith("/") or has_wildcards(source))
    if is_plain and args.command == "cp" and not (args.recursive or args.no_clobber):
        with errors.ignoring(errors.IsDirectoryError):
            if bar:
                bar.plan([(source, args.target, env.getsize(source))])
            env.copy(
                source, args.target, progress=bar.advance if bar else None, **_attributes(args)
            )
            return True
    return False


def _transfer(args: Namespace, bar: Bar | None) -> int:
    moving, target = args.command == "mv", args.target
    found: list[tuple[str, FileStat]] = []

    def take(source: str, stat: FileStat) -> None:
        if stat.is_directory and not (args.recursive or moving):
            raise errors.convert(errors.IsDirectoryError("is a directory; use -r"), "cp", source)
        found.append((source, stat))

    def look(path: str) -> int:
        matches = [path] if moving else expand(path)
        stats = {match: env.submit(partial(describe, match, not moving)) for match in matches}
        return each(matches, lambda match: take(match, stats[match].result()))

    def send() -> None:
        sources, is_tree = [source for source, _ in found], found[0][1].is_directory
        several = len(args.sources) > 1 or sources != args.sources
        nests = _nests(target, moving, is_tree, several)
        env.transfer(
            [
                (source, _inside(target, source) if nests else target, stat)
                for source, stat in found
            ],
            move=moving,
            existing=("refuse" if moving else "skip") if args.no_clobber else "replace",
            **_attributes(args),
            **reporting_to(bar),
        )

    status = each(args.sources, look)
    return status | attempt(send) if found else status


def _move_to_stdout(path: str) -> None:
    if uris.names_directory(path):
        raise errors.convert(errors.IsDirectoryError("is not a file's name"), "mv", path)
    _to_stdout(path)
    sys.stdout.flush()
    if path != "-":
        env.remove(path)


def cp(args: Namespace) -> int:
    if args.target == "-":
        if args.content_type is not None or args.metadata is not None:
            raise errors.InvalidArgumentError("standard output has no --content-type or --metadata")
        if args.command == "mv":
            return each(args.sources, _move_to_stdout)
        return cat(Namespace(paths=args.sources, offset=0, length=None))
    if "-" in args.sources and len(args.sources) > 1:
        raise errors.InvalidArgumentError("standard input has no name, so it must be copied alone")
    with progress_bar(args.quiet) as bar:
        if args.sources == ["-"]:
            return attempt(_from_stdin, args, bar)
        return 0 if _copied_as_one_file(args, bar) else _transfer(args, bar)


def sync(args: Namespace) -> int:
    if "-" in (args.source, args.target):
        raise errors.InvalidArgumentError("sync takes directories; write ./- for one named -")
    with progress_bar(args.quiet or args.dry_run) as bar:
        done = env.sync(
            args.source,
            args.target,
            args.delete,
            dry_run=args.dry_run,
            select=Filter(args.rules) if args.rules else None,
            **reporting_to(bar),
        )
    for change in done:
        if args.json:
            show(json.dumps(change._asdict()))
        elif args.dry_run or not args.quiet:
            show(f"{change.action} {change.name}")
    return 0
