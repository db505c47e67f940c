"""`cat`, `cp` and `mv`."""

from __future__ import annotations

import posixpath
import sys
from argparse import Namespace

from tfio_fs import errors
from tfio_fs.cli.operands import each, expand
from tfio_fs.cli.terminal import progress_bar
from tfio_fs.env import default as env
from tfio_fs.files.location import Location
from tfio_fs.filesystem import FileStat, Progress
from tfio_fs.logic import uri as uris
from tfio_fs.trees import listing, transfer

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
    def one(path: str) -> None:
        for match in expand(path):
            _to_stdout(match, args.offset, args.length)

    return each(args.paths, one)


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
    spelled = source.path if source.path.startswith("/") else source.uri.rstrip("/")
    if uris.split(source.uri)[0] in ("http", "https"):  # a query is no part of the name
        spelled = spelled.partition("?")[0]
    name = posixpath.basename(spelled)
    contents_only = source.uri.endswith("/.") or not uris.is_plain(name)
    return target.child(name) if inside and not contents_only else target


def cp(args: Namespace) -> int:
    overwrite, moving = not args.no_clobber, args.command == "mv"
    if "-" in args.sources and len(args.sources) > 1 and args.target != "-":
        raise errors.InvalidArgumentError("standard input has no name, so it must be copied alone")
    made: set[str] = set()

    def one(path: str) -> None:
        if path == "-" and args.target != "-":
            return _from_stdin(args.target, overwrite, advance)
        matches = [path] if moving else expand(path)
        several = len(args.sources) > 1 or matches != [path]
        for match in matches:
            if args.target == "-":
                _to_stdout(match)
                if moving and match != "-":
                    sys.stdout.flush()
                    env.remove(match)
                continue
            source = env.locate(match)
            is_link = moving and source.store.fs.is_link(source.path)  # it may lead nowhere
            found = FileStat() if is_link else source.stat(args.command)
            if found.is_directory and not (args.recursive or moving):
                raise source.error(errors.IsDirectoryError, "cp", "is a directory; use -r")
            target = _destination(source, found.is_directory, several, args)
            if target.path in made and not found.is_directory:
                reason = f"will not replace it with {errors.redact(match)}, since it was just made"
                raise target.error(errors.AlreadyExistsError, args.command, reason)
            if moving:
                transfer.move(source, target, overwrite, advance, plan)
            elif found.is_directory:
                transfer.copytree(source, target, overwrite, advance, plan)
            else:
                plan(found.size)
                transfer.copy(source, target, overwrite, advance, found)
            made.add(target.path)

    with progress_bar(args.quiet or args.target == "-") as (advance, plan):
        return each(args.sources, one)
