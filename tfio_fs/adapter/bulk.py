"""The adapter's copies, moves and removals, by fsspec's rules for patterns and slashes."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from glob import has_magic
from typing import Any, NamedTuple

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import isfilelike, other_paths, stringify_path

from tfio_fs import errors
from tfio_fs.adapter.contents import ATTRIBUTES, Contents, is_exclusive
from tfio_fs.adapter.progress import Meter, in_bytes
from tfio_fs.adapter.queries import Stats, as_list, is_many, is_tree, refuse_unknown
from tfio_fs.env import Env
from tfio_fs.filesystem import FileStat
from tfio_fs.logic import uri as uris

_CHUNK = 4 << 20


class Step(NamedTuple):
    source: str
    stat: FileStat
    target: str


def _whole(source: Any, recursive: bool, maxdepth: Any) -> bool:
    """Whether directories are taken with all that is in them, keeping its layout."""
    return recursive and maxdepth is None and not is_many(source)


def _outermost(plan: list[Step]) -> list[Step]:
    """Without what is inside one of its directories."""
    trees = {step.source for step in plan if step.stat.is_directory}
    return [step for step in plan if step.source.rpartition("/")[0] not in trees]


def _refuse(cls: type[errors.OpError], reason: str, name: str) -> errors.OpError:
    return errors.convert(cls(reason), "copy", name)


class Bulk(Contents):
    @property
    def _local(self) -> Bulk:
        """This Env's adapter for local files."""
        raise NotImplementedError

    # Removing

    def rmdir(self, path: Any) -> None:
        self.env.rmdir(self._uri(path))

    def rm_file(self, path: Any, **kwargs: Any) -> None:
        refuse_unknown(kwargs)
        if self._store.implicit_parents:
            return self.env.remove_many([self._exact_uri(path)])
        self.env.remove(self._exact_uri(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: Any = None, **kwargs: Any) -> None:
        refuse_unknown(kwargs)
        limited = recursive and maxdepth is not None
        if self._store.implicit_parents and not limited:
            return self._remove_keys(as_list(path), recursive)
        found, _ = self._expand(path, limited, maxdepth, follow_links=False)
        trees = [name for name, stat in found.items() if is_tree(stat)]
        if trees and not recursive:
            reason = "needs recursive=True"
            raise errors.convert(errors.IsDirectoryError(reason), "rm", self._uri(trees[0]))
        self.env.remove_many(map(self._exact_uri, found.keys() - set(trees)))
        for name in reversed(trees):
            if limited:
                self._prune(name)
            elif self._parent(name) == name or self._parent(name) not in found:
                self.env.rmtree(self._uri(name))

    def _remove_keys(self, paths: list[Any], recursive: bool) -> None:
        """As s3fs does: in batches, with no look first, and passing over what is missing."""
        names = [path for path in paths if not has_magic(stringify_path(path))]
        matches: Stats = {}
        if patterns := [path for path in paths if has_magic(stringify_path(path))]:
            harmless = [errors.NotFoundError] if names else []
            with errors.ignoring(*harmless):
                matches, _ = self._expand(patterns, False, None, follow_links=False)
        files = [name for name, stat in matches.items() if not stat.is_directory]
        if not recursive:
            return self.env.remove_many(map(self._exact_uri, names + files))

        def remove_tree(uri: str) -> bool:
            with errors.ignoring(errors.NotFoundError):
                self.env.rmtree(uri)
                return True
            return False

        trees = {name for name, stat in matches.items() if stat.is_directory}
        names += [f"{name}/" for name in trees if self._parent(name) not in trees]
        tops = list(map(self._exact_uri, names))
        self.env.remove_many([self._exact_uri(f) for f in files if self._parent(f) not in trees])
        if not any(self._map(remove_tree, tops)) and tops and not matches:
            raise errors.convert(errors.NotFoundError("no such file or directory"), "rm", tops[0])

    def _prune(self, name: str) -> None:
        with errors.ignoring(errors.NotFoundError, errors.FailedPreconditionError):
            self.rmdir(name)

    # Planning

    def _plan(
        self,
        source: Any,
        to: Bulk,
        target: Any,
        recursive: bool,
        maxdepth: Any,
        *,
        moving: bool = False,
        lenient: bool = False,
        version_id: str | None = None,
    ) -> list[Step]:
        """Each source with its target, by fsspec's rules for trailing slashes and directories."""
        look = partial(self._stat_or_none if lenient else self._stat, version_id=version_id)
        single = not is_many(source)
        if is_many(target) and (isinstance(source, set) or isinstance(target, set)):
            raise errors.InvalidArgumentError("a set has no order to pair names by; pass lists")
        if not single and is_many(target):
            rows = zip(self._strip_protocol(source), self._map(look, source), target, strict=True)
            return [Step(*row) for row in rows if row[1]]
        if version_id:  # the file may have no newest version
            found = {
                name: self._stat(name, version_id) for name in self._strip_protocol(as_list(source))
            }
            patterned = False
        else:
            found, patterned = self._expand(
                source, recursive, maxdepth, follow_links=not moving, lenient=lenient
            )
        if single and (not recursive or maxdepth is not None):
            found = {name: stat for name, stat in found.items() if not stat.is_directory}
        if not found:
            return []
        if is_many(target):
            return [Step(*each, name) for each, name in zip(found.items(), target, strict=True)]
        into = stringify_path(target).endswith("/")
        with errors.ignoring(errors.PermissionDeniedError):  # the user may write, but not look
            into = into or (single and not patterned and to.isdir(target))
        if not single:
            keeps_name = False
        elif patterned:
            keeps_name = len(found) == 1
        else:  # as with rsync, `d/` stands for what is in `d`
            keeps_name = into and not stringify_path(source).endswith("/")
        base = to._strip_protocol(target).rstrip("/")
        # Under a one-character stand-in for the target, so that what follows it can be checked.
        marked = other_paths(list(found), "\0", exists=keeps_name, flatten=not single)
        plan = []
        for (name, stat), below in zip(found.items(), (each[1:] for each in marked), strict=True):
            if below and not uris.is_plain(below.removeprefix("/")):
                reason = "this key is not a clean path, so it has no safe place in a copy"
                raise _refuse(errors.InvalidArgumentError, reason, name)
            if below and recursive:
                if to._store.is_link(self.env.translate_name(to._uri(base + below))):
                    reason = "is a link, which may lead out of the tree"
                    raise _refuse(errors.FailedPreconditionError, reason, base + below)
                if self._is_local and not (moving or stat.is_directory or os.path.isfile(name)):
                    reason = "is a pipe, a device, or a link that leads nowhere"
                    raise _refuse(errors.FailedPreconditionError, reason, name)
            plan.append(Step(name, stat, base + below))
        return plan

    # Copying and moving

    def _copy(
        self,
        plan: list[Step],
        to: Bulk,
        whole: bool,
        callback: Any = DEFAULT_CALLBACK,
        version_id: str | None = None,
        **how: Any,
    ) -> None:
        files = [step for step in plan if not step.stat.is_directory]
        sizes = [(self._address(s.source)[0], s.source, s.target, s.stat.size) for s in files]
        is_flat = self._store.implicit_parents or to._store.implicit_parents
        with Meter(callback or DEFAULT_CALLBACK, sizes) as meter:
            # Between hierarchies, the core keeps modes and times. A flat store gets no markers.
            if whole and not (is_flat or to._intrans or version_id):
                return self._send(_outermost(plan), to, progress=meter, **how)
            for step in plan:
                if step.stat.is_directory:
                    to.makedirs(step.target, exist_ok=True)
            if not (to._intrans or version_id or any(self._address(s.source)[1] for s in files)):
                return self._send(files, to, progress=meter, **how)
            to._map(
                lambda s: self._copy_file(s.source, to, s.target, meter, version_id, **how), files
            )

    def _copy_file(
        self,
        source: Any,
        to: Bulk,
        target: Any,
        progress: Callable[[str, int], object],
        version_id: str | None = None,
        exclusive: bool = False,
        **attributes: Any,
    ) -> None:
        uri, version_id = self._address(source, version_id)
        if to._intrans:
            with to.open(target, "xb" if exclusive else "wb", **attributes) as new:
                return self._pour(source, new, partial(progress, uri), version_id)
        to.makedirs(to._parent(target), exist_ok=True)
        how: Any = attributes | {"overwrite": not exclusive, "version_id": version_id}
        self._env_with(to).copy(uri, to._exact_uri(target), progress=progress, **how)

    def _env_with(self, other: Bulk) -> Env:
        """Of the two, the Env that has the options. It serves local files as any other does."""
        return (other if self._is_local else self).env

    def _pour(
        self, source: Any, file: Any, report: Callable[[int], object], version_id: str | None = None
    ) -> None:
        with self._open_to_read(source, "rb", version_id) as old:
            while chunk := old.read(_CHUNK):
                file.write(chunk)
                report(len(chunk))

    def _send(self, plan: list[Step], to: Bulk, exclusive: bool = False, **how: Any) -> None:
        for parent in {to._parent(step.target) for step in plan}:
            to.makedirs(parent, exist_ok=True)
        steps = [(self._exact_uri(s.source), to._exact_uri(s.target), s.stat) for s in plan]
        self._env_with(to).transfer(steps, existing="refuse" if exclusive else "replace", **how)

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: Any = None,
        on_error: str | None = None,
        **kw: Any,
    ) -> None:
        fs, how = self._take(kw, *ATTRIBUTES, "version_id", "exclusive")
        lenient = on_error == "ignore" or (on_error is None and recursive)
        harmless = [errors.NotFoundError] if on_error == "ignore" else []
        plan, version_id = [], how.get("version_id")
        with errors.ignoring(*harmless):
            plan = fs._plan(
                path1, fs, path2, recursive, maxdepth, lenient=lenient, version_id=version_id
            )
        fs._copy(plan, fs, _whole(path1, recursive, maxdepth), **how)

    def cp_file(self, path1: Any, path2: Any, **kwargs: Any) -> None:
        self.copy([path1], [path2], **kwargs)

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> None:
        fs, how = self._take(kw, *ATTRIBUTES)
        if path1 == path2:
            return
        plan = fs._plan(path1, fs, path2, recursive, maxdepth, moving=True)
        if not plan:
            raise errors.FailedPreconditionError(f"moving {path1!r} needs recursive=True")
        plan = [step for step in plan if self._real(step.source) != self._real(step.target)]
        trees, outermost = [step for step in plan if is_tree(step.stat)], _outermost(plan)
        if (
            trees
            and _whole(path1, recursive, maxdepth)
            and not any(fs.exists(step.target) for step in outermost)
        ):
            return fs._send(outermost, fs, move=True, **how)
        fs._send([step for step in plan if not is_tree(step.stat)], fs, move=True, **how)
        for step in trees:
            self.makedirs(step.target, exist_ok=True)
        for step in reversed(trees):
            self._prune(step.source)

    # To and from this machine

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: Any = None,
        **kw: Any,
    ) -> None:
        (fs, how), local = self._take(kw, "version_id"), self._local
        plan = fs._plan(rpath, local, lpath, recursive, maxdepth, **how)
        fs._copy(plan, local, _whole(rpath, recursive, maxdepth), callback, **how)

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: Any = None,
        mode: str = "overwrite",
        **kw: Any,
    ) -> None:
        (fs, how), local = self._take(kw, *ATTRIBUTES, "exclusive"), self._local
        how.setdefault("exclusive", is_exclusive(mode))
        plan = local._plan(lpath, fs, rpath, recursive, maxdepth)
        local._copy(plan, fs, _whole(lpath, recursive, maxdepth), callback, **how)

    def get_file(
        self,
        rpath: Any,
        lpath: Any = None,
        callback: Any = DEFAULT_CALLBACK,
        outfile: Any = None,
        **kw: Any,
    ) -> None:
        fs, how = self._take(kw, "version_id")
        if (callback := callback or DEFAULT_CALLBACK) is not DEFAULT_CALLBACK:
            callback.set_size(fs._stat(rpath, **how).size)
        if outfile is not None or isfilelike(lpath):
            file = lpath if outfile is None else outfile
            return fs._pour(rpath, file, callback.relative_update, **how)
        if not self._store.implicit_parents and self.isdir(rpath):
            return self._local.makedirs(lpath, exist_ok=True)
        fs._copy_file(rpath, self._local, lpath, in_bytes(callback), **how)

    def put_file(
        self,
        lpath: Any,
        rpath: Any,
        callback: Any = DEFAULT_CALLBACK,
        mode: str = "overwrite",
        **kw: Any,
    ) -> None:
        (fs, how), local = self._take(kw, *ATTRIBUTES, "exclusive"), self._local
        how.setdefault("exclusive", is_exclusive(mode))
        if (stat := local._stat(lpath)).is_directory:
            return self.makedirs(rpath, exist_ok=True)
        callback = callback or DEFAULT_CALLBACK
        callback.set_size(stat.size)
        local._copy_file(lpath, fs, rpath, in_bytes(callback), **how)
