"""`ls` and `stat`."""

from __future__ import annotations

import json
import time
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from tfio_fs.cli.operands import each, expand
from tfio_fs.cli.terminal import show
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileStat
from tfio_fs.trees import listing


def _record(uri: str, stat: FileStat) -> dict[str, Any]:
    kind = "directory" if stat.is_directory else "file"
    return {"uri": uri, "type": kind, **stat._asdict()}


def _time(stat: FileStat) -> str:
    when = time.localtime(stat.mtime_ns // 10**9)
    return time.strftime("%Y-%m-%d %H:%M:%S", when) if stat.mtime_ns else "-"


def _listed(path: str, args: Namespace, detailed: bool) -> Iterable[tuple[str, str, FileStat]]:
    """(what to show, URI, stat) for each row of one argument."""
    matches = expand(path)
    top = env.locate(path) if matches == [path] else None
    if top is None or not top.stat("list").is_directory:
        stats = env.locate(matches[0]).store.map(lambda uri: env.locate(uri).probe(), matches)
        for uri, stat in zip(matches, stats, strict=True):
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
