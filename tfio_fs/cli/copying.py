"""`cat`, `cp` and `mv`."""

from __future__ import annotations

import contextlib
import functools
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


def _inside(directory: Location, source: Location) -> Location:
    spelled = source.path if source.path.startswith("/") else source.uri.rstrip("/")
    if uris.split(source.uri)[0] in ("http", "https"):  # a query is no part of the name
        spelled = spelled.partition("?")[0]
    name = posixpath.basename(spelled)
    contents_only = source.uri.endswith("/.") or not uris.is_plain(name)
    return directory if contents_only else directory.child(name)


class _Job:
    """One `cp` or `mv` to a target that is not standard output."""

    def __init__(self, args: Namespace, advance: Progress, plan: Progress) -> None:
        self._args, self._advance, self._plan = args, advance, plan
        self._moving, self._overwrite = args.command == "mv", not args.no_clobber
        self._target = env.locate(args.target)
        last = posixpath.basename(uris.split(args.target)[1])
        self._spelled_as_directory = last in ("", ".", "..") or self._target.is_root
        self._made: set[str] = set()

    @functools.cached_property
    def _found(self) -> FileStat | None:
        return self._target.peek(self._args.command)

    def _nests(self, is_tree: bool, several: bool) -> bool:
        """A tree copied to a plain name becomes that name, so a second run gives the same tree."""
        must_be_directory = several or self._spelled_as_directory
        if is_tree and not (must_be_directory or self._moving):
            return False
        if self._found and self._found.is_directory:
            return True
        if not must_be_directory or (is_tree and not several and not self._found):
            return False
        if self._found or not self._target.store.fs.implicit_parents:
            listing.check_directory(self._target, self._args.command)
        return True

    def run(self, path: str) -> None:
        if path == "-":
            return _from_stdin(self._args.target, self._overwrite, self._advance)
        matches = [path] if self._moving else expand(path)
        several = len(self._args.sources) > 1 or matches != [path]
        sources = [env.locate(match) for match in matches]
        store = sources[0].store if sources[0].store.fs.remote else self._target.store
        copies: list[tuple[Location, Location, FileStat]] = []
        for source, found in zip(sources, store.map(self._stat, sources), strict=True):
            if target := self._transfer(source, found, several):
                copies.append((source, target, found))
        list(transfer.in_parallel(store, self._copy, copies, lambda job: job[2].size))

    def _stat(self, source: Location) -> FileStat:
        is_link = self._moving and source.store.fs.is_link(source.path)  # it may lead nowhere
        return FileStat() if is_link else source.stat(self._args.command)

    def _copy(self, job: tuple[Location, Location, FileStat]) -> None:
        transfer.copy(job[0], job[1], self._overwrite, self._advance, job[2])

    def _transfer(self, source: Location, found: FileStat, several: bool) -> Location | None:
        """Do it, or return the target of a file copy that can wait to run beside others."""
        command, target = self._args.command, self._target
        if found.is_directory and not (self._args.recursive or self._moving):
            raise source.error(errors.IsDirectoryError, "cp", "is a directory; use -r")
        copies_file = not (self._moving or found.is_directory)
        if copies_file:
            self._plan(found.size)
            if self._overwrite and not (several or self._spelled_as_directory):
                with contextlib.suppress(errors.IsDirectoryError):  # trying saves a look
                    self._copy((source, target, found))
                    return None
        if self._nests(found.is_directory, several):
            target = _inside(target, source)
        if target.path in self._made and not found.is_directory:
            reason = f"was just made, so it is not replaced with {errors.redact(source.uri)}"
            raise target.error(errors.AlreadyExistsError, command, reason)
        if not copies_file:
            send = transfer.move if self._moving else transfer.copytree
            send(source, target, self._overwrite, self._advance, self._plan)
        self._made.add(target.path)
        return target if copies_file else None


def _move_to_stdout(path: str) -> None:
    _to_stdout(path)
    sys.stdout.flush()
    if path != "-":
        env.remove(path)


def cp(args: Namespace) -> int:
    if args.target == "-":
        if args.command == "mv":
            return each(args.sources, _move_to_stdout)
        return cat(Namespace(paths=args.sources, offset=0, length=None))
    if "-" in args.sources and len(args.sources) > 1:
        raise errors.InvalidArgumentError("standard input has no name, so it must be copied alone")
    with progress_bar(args.quiet) as (advance, plan):
        return each(args.sources, _Job(args, advance, plan).run)
