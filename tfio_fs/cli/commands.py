"""The small subcommands, and the table of all."""

from __future__ import annotations

import json
import posixpath
from argparse import Namespace

from tfio_fs import errors
from tfio_fs.cli.copying import cat, cp
from tfio_fs.cli.looking import ls, stat
from tfio_fs.cli.operands import each, is_root, store_of
from tfio_fs.cli.terminal import show
from tfio_fs.env import default as env
from tfio_fs.filesystem import FAST_PATHS, GROUPS


def rm(args: Namespace) -> int:
    def one(path: str) -> None:
        try:
            if not args.recursive:
                return env.remove(path)
            fs, name = store_of(path), env.translate_name(path)
            reason = None
            if posixpath.basename(path.rstrip("/")) in (".", ".."):
                reason = "refusing '.' and '..'"
            root = is_root(path) or (fs.real_path(name) == "/" and not fs.is_link(name))
            if root and not args.no_preserve_root:
                reason = "this is a root; to delete all in it, add --no-preserve-root"
            if reason:
                raise errors.convert(errors.InvalidArgumentError(reason), "rm", path)
            env.rmtree(path)
        except errors.NotFoundError:
            if not args.force:
                raise

    return each(args.paths, one)


def mkdir(args: Namespace) -> int:
    return each(args.paths, env.makedirs if args.parents else env.mkdir)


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

    status = each(env.schemes(), one)
    if args.json:
        show(json.dumps(records))
    return status


def cache(args: Namespace) -> int:
    if args.dir:
        env.configure(cache_dir=args.dir)
    disk = env.disk_cache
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
