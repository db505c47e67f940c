"""Matching a pattern against a store, a level at a time, listing only what can match."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tfio_fs.access.location import Location
from tfio_fs.logic import uri as uris
from tfio_fs.logic.pattern import RECURSIVE, Pattern
from tfio_fs.reading.next_files import note_listing
from tfio_fs.trees import listing


class _Visit(NamedTuple):
    location: Location
    positions: frozenset[int]
    #: A listing, already made, that holds this directory at `key`.
    tree: listing.Tree | None = None
    key: str = ""


def glob(text: str, locate: Callable[[str], Location], recursive: bool) -> list[str]:
    """The sorted URIs that match, spelled like the pattern."""
    rest = uris.split(text)[1]
    pattern = Pattern(rest, recursive)
    base = text[: len(text) - len(rest)] + pattern.base
    if not pattern.segments:
        return [base] if base and _exists(locate(base), pattern.directories_only) else []
    top = locate(base or ".")
    matches: list[str] = []
    visits = [_Visit(top, pattern.start)]
    while visits:
        slow = [visit for visit in visits if visit.tree is None]
        results = [_expand(pattern, visit) for visit in visits if visit.tree is not None]
        results += top.store.map(lambda visit: _expand(pattern, visit), slow)
        visits = []
        for matched, below in results:
            matches += matched
            visits += below
    if not base:
        # Without its `./`, a name such as `s3:/b` would be refused as a damaged URI.
        matches = [match if ":/" in match else match[2:] for match in matches]
    matches.sort()
    note_listing(top, top.child_prefix, matches)
    return matches if top.store.namespace.needs_directories else list(dict.fromkeys(matches))


def _exists(location: Location, as_directory: bool) -> bool:
    found = location.remembered_stat("stat", lambda: location.stat_or_none("glob"))
    return found is not None and (found.is_directory or not as_directory)


def _respelled(location: Location, uri: str) -> Location:
    return location.store.locate(uri, *uris.split(uri)).resolved()


def _expand(pattern: Pattern, visit: _Visit) -> tuple[list[str], list[_Visit]]:
    """The matches in one directory, and the directories to look in next."""
    location, positions, tree, key = visit
    parts = [pattern.segments[i] for i in positions]
    prefix = parts[0].prefix if len(parts) == 1 else ""
    last = positions == {pattern.end - 1}
    spelled = location.child_prefix
    is_literal = len(parts) == 1 and parts[0].match is None
    if is_literal and (tree is None or prefix in (".", "..")):  # it needs no listing
        plain = uris.is_plain(prefix)
        child = location.child(prefix) if plain else _respelled(location, spelled + prefix)
        if not last:
            return [], [_Visit(child, pattern.step(positions, prefix))]
        return [child.uri] if _exists(child, pattern.directories_only) else [], []
    if last and tree is None and not pattern.directories_only:  # names alone will do
        names = filter(parts[0].match, listing.names(location, prefix))
        return [spelled + name for name in names], []
    if tree is None and RECURSIVE in parts and (flat := listing.whole_tree(location)) is not None:
        tree, key = listing.group(flat), ""
    final = pattern.segments[-1]
    at_end = pattern.end - 1 in positions
    matches, below = [], []
    for entry in listing.entries(location, prefix) if tree is None else tree[key]:
        name = entry.name
        fits = at_end and (entry.is_directory or not pattern.directories_only)
        if fits and (final.match(name) if final.match else name == final.prefix):
            matches.append(spelled + name)
        if entry.is_directory:
            alive = pattern.step(positions, name, not entry.is_link) - {pattern.end}
            if alive:
                below.append(_Visit(location.child(name), alive, tree, f"{key}{name}/"))
    return matches, below
