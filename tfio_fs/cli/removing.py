"""`rm`."""

from __future__ import annotations

import json
import posixpath
from argparse import Namespace
from collections.abc import Iterator

from tfio_fs import errors
from tfio_fs.cli.operands import attempt, each, is_pattern, is_root, matches, store_of
from tfio_fs.cli.terminal import show
from tfio_fs.env import default as env
from tfio_fs.logic import uri as uris


def _check_tree(path: str, args: Namespace) -> None:
    fs, name = store_of(path), env.translate_name(path)
    reason = None
    if posixpath.basename(path.rstrip("/")) in (".", ".."):
        reason = "refusing '.' and '..'"
    root = is_root(path) or (fs.real_path(name) == "/" and not fs.is_link(name))
    if root and not args.no_preserve_root:
        reason = "this is a root; to delete all in it, add --no-preserve-root"
    if reason:
        raise errors.convert(errors.InvalidArgumentError(reason), "rm", path)


def _doomed(path: str, recursive: bool) -> Iterator[str]:
    """What removing it would delete, or the error that it would meet."""
    found, only_directory = env.stat(path, follow_links=False), uris.names_directory(path)
    is_file = found.is_link or not found.is_directory
    if not recursive and (only_directory or not is_file):
        raise errors.convert(errors.IsDirectoryError("is a directory"), "remove", path)
    if found.is_link and (found.is_directory or not only_directory):
        yield path.rstrip("/")
        return
    if is_file and not only_directory:
        yield path
    if recursive:  # a flat store may hold a file and a directory of one name
        harmless = [NotADirectoryError] if is_file and not only_directory else []
        with errors.ignoring(*harmless):
            for uri, stat in env.scan(path, recursive=True):
                yield f"{uri}/" if stat.is_directory and not stat.is_link else uri
            if not is_root(path):
                yield path.rstrip("/") + "/"


def _files_and_directories(pattern: str, recursive: bool) -> tuple[list[str], list[str]]:
    """The files and the directories that match, but for those that will go with a directory."""
    if pattern.endswith("/"):
        found = directories = matches(pattern)
    else:  # a second listing costs less than a look at each
        listing = env.submit(lambda: env.glob(f"{pattern}/"))
        found, directories = matches(pattern), listing.result()
    trees = {uri.removesuffix("/") for uri in directories}

    def is_outermost(uri: str) -> bool:
        names = uri.removesuffix("/").split("/")
        return trees.isdisjoint("/".join(names[:n]) for n in range(1, len(names)))

    found = list(filter(is_outermost, found)) if recursive else found
    files = [uri for uri in found if uri.removesuffix("/") not in trees]
    return files, [uri for uri in found if uri.removesuffix("/") in trees]


def rm(args: Namespace) -> int:
    def announce(uri: str) -> None:
        show(json.dumps({"action": "delete", "uri": uri}) if args.json else f"delete {uri}")

    def by_name(path: str) -> None:
        if args.recursive:
            _check_tree(path, args)
        if args.dry_run:
            for uri in _doomed(path, args.recursive):
                announce(uri)
        elif args.recursive:
            env.rmtree(path)
        else:
            try:
                env.remove(path)
            except errors.IsDirectoryError as error:
                error.reason += "; use -r"
                raise

    def files_at_once(files: list[str]) -> None:
        if not args.dry_run:
            return env.remove_many(files)
        for uri in files:
            announce(uri)

    def one(path: str) -> int:
        with errors.ignoring(*harmless):
            if is_pattern(path):
                files, directories = _files_and_directories(path, args.recursive)
                return attempt(files_at_once, files) | each(directories, by_name)
            by_name(path)
        return 0

    harmless = [errors.NotFoundError] if args.force else []
    return each(args.paths, one)
