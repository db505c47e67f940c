"""`cat`, `cp` and `mv`."""

from __future__ import annotations

import posixpath
import sys
from argparse import Namespace

from tfio_fs import errors
from tfio_fs.cli.operands import each, expand, is_root, store_of
from tfio_fs.cli.terminal import progress_bar
from tfio_fs.env import default as env
from tfio_fs.filesystem import FileStat, Progress
from tfio_fs.logic import uri as uris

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
    with env.open(target, "wb" if overwrite else "xb") as file:
        while chunk := sys.stdin.buffer.read(_CHUNK):
            progress(file.write(chunk))


def _inside(directory: str, source: str) -> str:
    spelled = source.partition("?")[0] if uris.split(source)[0] in ("http", "https") else source
    name = posixpath.basename(spelled.rstrip("/"))
    return posixpath.join(directory, name) if uris.is_plain(name) else directory


def _nests(target: str, moving: bool, is_tree: bool, several: bool) -> bool:
    """A tree copied to a plain name becomes that name, so a second run gives the same tree."""
    must_be_directory = several or is_root(target) or uris.names_directory(f"/{target}")
    if is_tree and not (must_be_directory or moving):
        return False
    found = None
    with errors.ignoring(*errors.ABSENT, errors.PermissionDeniedError):
        found = env.stat(target)
    if found and found.is_directory:
        return True
    if not must_be_directory or (is_tree and not several and not found):
        return False
    if found or not store_of(target).implicit_parents:
        env.listdir(target)  # which raises the reason
    return True


def _transfer(args: Namespace, advance: Progress, plan: Progress) -> int:
    moving, target = args.command == "mv", args.target
    found: list[tuple[str, FileStat]] = []

    def look(path: str) -> None:
        matches = [path] if moving else expand(path)
        stats = env.map(lambda match: env.stat(match, follow_links=not moving), matches)
        for match, stat in zip(matches, stats, strict=True):
            if stat.is_directory and not (args.recursive or moving):
                raise errors.convert(errors.IsDirectoryError("is a directory; use -r"), "cp", match)
            found.append((match, stat))

    def send(_: str) -> None:
        sources, is_tree = [source for source, _ in found], found[0][1].is_directory
        several = len(args.sources) > 1 or sources != args.sources
        if not (several or is_tree or moving or args.no_clobber):
            plan(found[0][1].size)
            with errors.ignoring(errors.IsDirectoryError):  # trying saves a look
                return env.copy(sources[0], target, progress=lambda _, n: advance(n))
            plan(-found[0][1].size)
        nests = _nests(target, moving, is_tree, several)
        env.transfer(
            [
                (source, _inside(target, source) if nests else target, stat)
                for source, stat in found
            ],
            move=moving,
            existing="refuse" if args.no_clobber else "replace",
            planned=lambda files: plan(sum(size for _, _, size in files)),
            progress=lambda _, n: advance(n),
        )

    return each(args.sources, look) | each([target] if found else [], send)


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
        if args.sources == ["-"]:
            return each(
                [args.target], lambda target: _from_stdin(target, not args.no_clobber, advance)
            )
        return _transfer(args, advance, plan)
