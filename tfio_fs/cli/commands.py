"""The small subcommands, and the table of all."""

from __future__ import annotations

import json
from argparse import Namespace

from tfio_fs import errors
from tfio_fs.cli.copying import cat, cp, sync
from tfio_fs.cli.looking import du, ls, presign, stat
from tfio_fs.cli.operands import each
from tfio_fs.cli.removing import rm
from tfio_fs.cli.terminal import show
from tfio_fs.env import default as env
from tfio_fs.filesystem import FAST_PATHS, GROUPS, FileSystem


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


def _set_up_s3(args: Namespace) -> None:
    names = ("endpoint", "profile", "region", "anonymous", "ca_file")
    given = {name: getattr(args, name) for name in names if name in args}

    def s3() -> FileSystem:
        from tfio_fs.stores.s3 import S3FileSystem

        return S3FileSystem(**given)

    if given:
        env.register_scheme("s3", s3, replace=True)  # which serves s3a and s3n too


def run(args: Namespace) -> int:
    args.json = getattr(args, "json", False)
    _set_up_s3(args)
    functions = (ls, du, stat, presign, cat, cp, sync, rm, mkdir, schemes, cache)
    table = {function.__name__: function for function in functions} | {"mv": cp}
    if args.command not in table:
        raise errors.InvalidArgumentError(f"options go after {args.command}, not before it")
    return table[args.command](args)
