"""`ls` and `stat`."""

from __future__ import annotations

import json
import time
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from tfio_fs import errors
from tfio_fs.cli.operands import each, expand
from tfio_fs.cli.terminal import show
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileStat


def _record(uri: str, stat: FileStat) -> dict[str, Any]:
    kind = "directory" if stat.is_directory else "file"
    shown = ("size", "mtime_ns", "is_directory", "version")
    return {"uri": uri, "type": kind, **{name: getattr(stat, name) for name in shown}}


def _time(stat: FileStat) -> str:
    when = time.localtime(stat.mtime_ns // 10**9)
    return time.strftime("%Y-%m-%d %H:%M:%S", when) if stat.mtime_ns else "-"


def _listed(path: str, args: Namespace) -> Iterable[tuple[str, str, FileStat]]:
    """(what to show, URI, stat) for each row of one argument."""
    matches = expand(path)
    if matches == [path]:
        with errors.ignoring(NotADirectoryError):
            skip = 0 if len(args.paths) > 1 else len(path) + (not path.endswith("/"))
            return [(uri[skip:], uri, stat) for uri, stat in _sorted_scan(path, args.recursive)]
    rows = []
    stats = env.map(lambda uri: env.stat(uri, follow_links=False), matches)
    for match, stat in zip(matches, stats, strict=True):
        below = _sorted_scan(match, True) if args.recursive and stat.is_directory else []
        rows += [(uri, uri, found) for uri, found in [(match, stat), *below]]
    return rows


def _sorted_scan(top: str, recursive: bool) -> list[tuple[str, FileStat]]:
    return sorted(env.scan(top, recursive), key=lambda pair: pair[0])


def ls(args: Namespace) -> int:
    records = []

    def one(path: str) -> None:
        for shown, uri, stat in _listed(path, args):
            shown += "/" * stat.is_directory
            if args.json:
                records.append({"name": shown.removesuffix("/"), **_record(uri, stat)})
            elif args.long:
                show(f"{'-' if stat.is_directory else stat.size:>13}  {_time(stat):19}  {shown}")
            else:
                show(shown)

    status = each(args.paths, one)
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

    return each(args.paths, one)
