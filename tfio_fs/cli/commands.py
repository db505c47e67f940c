"""What each subcommand does. Like coreutils, they carry on after one argument fails."""

from __future__ import annotations

import errno
import json
import posixpath
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

from tfio_fs import errors
from tfio_fs.cli.terminal import complain, progress_bar, show
from tfio_fs.env import default as env
from tfio_fs.files.location import Location
from tfio_fs.filesystem import FAST_PATHS, GROUPS, FileStat, Progress
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import Pattern
from tfio_fs.trees import listing, transfer

_CHUNK = 1 << 20


def _each(paths: Iterable[str], action: Callable[[str], object]) -> int:
    status = 0
    for path in paths:
        try:
            action(path)
        except errors.OpError as error:
            if error.errno == errno.EPIPE:
                raise BrokenPipeError from error
            complain(error)
            status = 1
    return status


def _matches(path: str) -> list[str]:
    """A name that exists is never taken as a pattern."""
    if not Pattern(path).segments or env.exists(path):
        return [path]
    found = env.glob(path)
    if not found:
        raise errors.convert(errors.NotFoundError("nothing matches"), "glob", path)
    return found


def _record(uri: str, stat: FileStat) -> dict[str, Any]:
    return {"uri": uri, "type": "directory" if stat.is_directory else "file", **stat._asdict()}


def _time(stat: FileStat) -> str:
    when = time.localtime(stat.mtime_ns // 10**9)
    return time.strftime("%Y-%m-%d %H:%M:%S", when) if stat.mtime_ns else "-"


def _listed(path: str, args: Namespace, detailed: bool) -> Iterable[tuple[str, str, FileStat]]:
    """(what to show, URI, stat) for each row of one argument."""
    matches = _matches(path)
    top = env.locate(path) if matches == [path] else None
    if top is None or not top.stat("list").is_directory:
        store = env.locate(matches[0]).store
        for uri, stat in zip(
            matches, store.map(lambda m: env.locate(m).probe(), matches), strict=True
        ):
            yield uri, uri, stat or FileStat()
            if args.recursive and stat and stat.is_directory:
                yield from ((full, full, s) for _, full, s in _listed(uri, args, detailed))
        return
    tree = listing.group(listing.everything(top)) if args.recursive else {"": listing.entries(top)}
    named = ((folder + entry.name, entry) for folder, found in tree.items() for entry in found)
    for name, entry in sorted(named, key=lambda pair: pair[0]):
        child = top.child(name)
        stat = entry.stat or (child.probe() if detailed and not entry.is_directory else None)
        shown = child.uri if len(args.paths) > 1 else name
        yield shown, child.uri, stat or FileStat(is_directory=entry.is_directory)


def ls(args: Namespace) -> int:
    records = []

    def one(path: str) -> None:
        for shown, uri, stat in _listed(path, args, args.long or args.json):
            shown += "/" * stat.is_directory
            if args.json:
                records.append({"name": shown.removesuffix("/"), **_record(uri, stat)})
            elif args.long:
                show(f"{'-' if stat.is_directory else stat.size:>13}  {_time(stat):19}  {shown}")
            else:
                show(shown)

    status = _each(args.paths, one)
    if args.json:
        show(json.dumps(records))
    return status


def stat(args: Namespace) -> int:
    def one(path: str) -> None:
        found = env.stat(path)
        record = _record(path, found)
        if args.json:
            return show(json.dumps(record))
        record["modified"] = _time(found)
        for key in ("uri", "type", "size", "modified", "version"):
            show(f"{key + ':':9} {'-' if record[key] is None else record[key]}")

    return _each(args.paths, one)


def _to_stdout(path: str, offset: int = 0, length: int | None = None) -> None:
    left = sys.maxsize if length is None else length
    with env.open(path, "rb") as file:
        if offset:
            file.seek(offset)
        while chunk := file.read(min(_CHUNK, left)):
            sys.stdout.buffer.write(chunk)
            left -= len(chunk)


def cat(args: Namespace) -> int:
    def one(path: str) -> None:
        for match in _matches(path):
            _to_stdout(match, args.offset, args.length)

    return _each(args.paths, one)


def _from_stdin(target: str, overwrite: bool, progress: Progress) -> None:
    if target.endswith("/"):
        raise errors.InvalidArgumentError(f"standard input needs a file's name, not {target}")
    with env.open(target, "wb" if overwrite else "xb") as file:
        while chunk := sys.stdin.buffer.read(_CHUNK):
            progress(file.write(chunk))


def _destination(source: Location, is_tree: bool, several: bool, args: Namespace) -> Location:
    """A tree copied to a plain name becomes that name, so a second run gives the same tree."""
    target = env.locate(args.target)
    spelled_as_directory = posixpath.basename(uris.split(args.target)[1]) in ("", ".", "..")
    inside = several or spelled_as_directory or target.is_root
    if inside or not (is_tree and args.command == "cp"):
        found = target.peek(args.command)
        if found and found.is_directory:
            inside = True
        elif is_tree and not several and not found:
            inside = False
        elif inside and (found or not target.store.fs.implicit_parents):
            listing.check_directory(target, args.command)
    name = posixpath.basename(
        source.path if source.path.startswith("/") else source.uri.rstrip("/")
    )
    contents_only = source.uri.endswith("/.") or not uris.is_plain(name)
    return target.child(name) if inside and not contents_only else target


def cp(args: Namespace) -> int:
    overwrite, moving = not args.no_clobber, args.command == "mv"

    def one(path: str) -> None:
        if path == "-":
            return _from_stdin(args.target, overwrite, advance)
        matches = [path] if moving else _matches(path)
        several = len(args.sources) > 1 or matches != [path]
        for match in matches:
            if args.target == "-":
                _to_stdout(match)
                if moving:
                    sys.stdout.flush()
                    env.remove(match)
                continue
            source = env.locate(match)
            found = source.stat(args.command)
            if found.is_directory and not (args.recursive or moving):
                raise source.error(errors.IsDirectoryError, "cp", "is a directory; use -r")
            target = _destination(source, found.is_directory, several, args)
            if moving:
                transfer.move(source, target, overwrite, advance, plan)
            elif found.is_directory:
                transfer.copytree(source, target, overwrite, advance, plan)
            else:
                plan(found.size)
                transfer.copy(source, target, overwrite, advance, found)

    with progress_bar(args.quiet or args.target == "-") as (advance, plan):
        return _each(args.sources, one)


def rm(args: Namespace) -> int:
    def one(path: str) -> None:
        location = env.locate(path)
        try:
            if not args.recursive:
                return env.remove(path)
            fs = location.store.fs
            is_root = location.is_root or (
                fs.real_path(location.path) == "/" and not fs.is_link(location.path)
            )
            if is_root and not args.no_preserve_root:
                reason = "this is a root; to delete all in it, add --no-preserve-root"
                raise location.error(errors.InvalidArgumentError, "rm", reason)
            if posixpath.basename(path.rstrip("/")) in (".", ".."):
                raise location.error(errors.InvalidArgumentError, "rm", "refusing '.' and '..'")
            env.rmtree(path)
        except errors.NotFoundError:
            if not args.force:
                raise

    return _each(args.paths, one)


def mkdir(args: Namespace) -> int:
    return _each(args.paths, env.makedirs if args.parents else env.mkdir)


def schemes(args: Namespace) -> int:
    records = []

    def one(scheme: str) -> None:
        offers = env.get_filesystem(scheme).offers()
        groups = ["read", *(group for group in GROUPS if group in offers)]
        fast = [name for name in FAST_PATHS if name in offers]
        origin = env.origin(scheme)
        records.append({"scheme": scheme, "origin": origin, "offers": groups, "fast_paths": fast})
        if not args.json:
            show(f"{scheme or '(bare path)':12} {', '.join(groups):40} {origin}")

    status = _each(env.schemes(), one)
    if args.json:
        show(json.dumps(records))
    return status


def cache(args: Namespace) -> int:
    if args.dir:
        env.configure(cache_dir=args.dir)
    disk = env.resources.disk
    if disk is None:
        raise errors.FailedPreconditionError("no disk cache: set TFIO_FS_CACHE_DIR or pass --dir")
    if args.action == "clear":
        disk.clear()
    elif args.json:
        show(json.dumps({"directory": disk.root, "bytes": disk.size(), "limit": disk.max_bytes}))
    else:
        show(f"{disk.size()} of {disk.max_bytes} bytes in {disk.root}")
    return 0


def run(args: Namespace) -> int:
    args.json = getattr(args, "json", False)
    table = {f.__name__: f for f in (ls, stat, cat, cp, rm, mkdir, schemes, cache)} | {"mv": cp}
    if args.command not in table:
        raise errors.InvalidArgumentError(f"options go after {args.command}, not before it")
    return table[args.command](args)
