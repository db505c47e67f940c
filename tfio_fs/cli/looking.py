"""`ls`, `du`, `stat` and `presign`."""

from __future__ import annotations

import json
import time
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from tfio_fs import errors
from tfio_fs.cli.operands import describe, each, expand
from tfio_fs.cli.terminal import human, show
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileStat


def _record(uri: str, stat: FileStat) -> dict[str, Any]:
    kind = "directory" if stat.is_directory else "file"
    shown = ("size", "mtime_ns", "is_directory", "version")
    return {"uri": uri, "type": kind, **{name: getattr(stat, name) for name in shown}}


def _time(stat: FileStat) -> str:
    when = time.localtime(stat.mtime_ns // 10**9)
    return time.strftime("%Y-%m-%d %H:%M:%S", when) if stat.mtime_ns else "-"


def _size(size: int, args: Namespace) -> str:
    return human(size) if args.human_readable else str(size)


def _listed(path: str, args: Namespace) -> Iterable[tuple[str, str, FileStat]]:
    """(what to show, URI, stat) for each row of one argument."""
    matches = expand(path)
    if matches == [path]:
        with errors.ignoring(NotADirectoryError):
            skip = 0 if len(args.paths) > 1 else len(path.removesuffix("/") + "/")
            return [(uri[skip:], uri, stat) for uri, stat in _sorted_scan(path, args.recursive)]
    rows = []
    stats = env.map(lambda uri: describe(uri, follow_links=False), matches)
    for match, stat in zip(matches, stats, strict=True):
        below = _sorted_scan(match, recursive=True) if args.recursive and stat.is_directory else []
        own = match.removesuffix("/") if stat.is_directory else match
        rows += [(uri, uri, found) for uri, found in [(own, stat), *below]]
    return rows


def _sorted_scan(top: str, recursive: bool) -> list[tuple[str, FileStat]]:
    return sorted(env.scan(top, recursive), key=lambda pair: pair[0])


def ls(args: Namespace) -> int:
    records = []

    def one(path: str) -> None:
        for shown, uri, stat in _listed(path, args):
            if stat.is_directory:
                shown += "/"
            if args.json:
                records.append({"name": shown.removesuffix("/"), **_record(uri, stat)})
            elif args.long or args.human_readable:
                size = "-" if stat.is_directory else _size(stat.size, args)
                show(f"{size:>13}  {_time(stat):19}  {shown}")
            else:
                show(shown)

    status = each(args.paths, one)
    if args.json:
        show(json.dumps(records))
    return status


def _usage(path: str) -> dict[str, Any]:
    size = files = 0
    try:
        for _, found in env.scan(path, recursive=True):
            if not (found.is_directory or found.is_link):
                size, files = size + found.size, files + 1
    except (NotADirectoryError, errors.UnimplementedError):
        if (found := env.stat(path)).is_directory:
            raise
        size, files = found.size, 1
    return {"uri": path, "size": size, "files": files}


def du(args: Namespace) -> int:
    records = []

    def one(path: str) -> None:
        for record in env.map(_usage, expand(path)):
            records.append(record)
            if not args.json:
                show(_size(record["size"], args), record["uri"])

    status = each(args.paths, one)
    if args.json:
        show(json.dumps(records))
    return status


def presign(args: Namespace) -> int:
    return each(args.paths, lambda path: show(env.sign(path, args.expires_in, args.method)))


def stat(args: Namespace) -> int:
    def one(path: str) -> None:
        found = describe(path)
        record = _record(path, found)
        if args.json:
            return show(json.dumps(record))
        record["modified"] = _time(found)
        for key in ("uri", "type", "size", "modified", "version"):
            show(f"{key + ':':9} {'-' if record[key] is None else record[key]}")

    return each(args.paths, one)
