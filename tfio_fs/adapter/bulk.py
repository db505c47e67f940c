"""The adapter's copies, moves and removals, by fsspec's rules for patterns and slashes."""

from __future__ import annotations

import contextlib
import os
import shutil
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import isfilelike, other_paths

from tfio_fs import errors
from tfio_fs.adapter.contents import Contents
from tfio_fs.adapter.queries import Info, is_tree, refuse_unknown
from tfio_fs.logic import uri as uris
from tfio_fs.trees import transfer

#: Each source, with the name of its target.
Plan = list[tuple[Info, str]]


def _whole(source: Any, recursive: bool, maxdepth: Any) -> bool:
    """Whether directories are taken with all that is in them, keeping its layout."""
    return recursive and maxdepth is None and not isinstance(source, list)


def _is_one_tree(plan: Plan) -> bool:
    return bool(plan) and all(f"{i['name']}/".startswith(f"{plan[0][0]['name']}/") for i, _ in plan)


class Bulk(Contents):
    def _local(self) -> Bulk:
        """This Env's adapter for local files."""
        raise NotImplementedError

    def rmdir(self, path: Any) -> None:
        self.env.rmdir(self._uri(path))

    def rm_file(self, path: Any) -> None:
        self.env.remove(self._uri(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: Any = None) -> None:
        limited = recursive and maxdepth is not None
        found, _ = self._expand(path, limited, maxdepth)
        trees = [n for n, i in found.items() if is_tree(i)]
        if trees and not recursive:
            reason = "needs recursive=True"
            raise self._locate(trees[0]).error(errors.IsDirectoryError, "rm", reason)
        self._map(self.rm_file, found.keys() - set(trees))
        for name in reversed(trees):
            if limited:
                self._prune(name)
            elif self._parent(name) == name or self._parent(name) not in found:
                with contextlib.suppress(errors.NotFoundError):  # it was only implied
                    self.env.rmtree(self._uri(name))

    def _prune(self, name: str) -> None:
        with contextlib.suppress(errors.NotFoundError, errors.FailedPreconditionError):
            self.rmdir(name)

    def _plan(
        self,
        source: Any,
        to: Bulk,
        target: Any,
        recursive: bool,
        maxdepth: Any,
        moving: bool = False,
    ) -> Plan:
        """Each source with its target, by fsspec's rules for trailing slashes and directories."""
        if isinstance(source, list) and isinstance(target, list):
            return list(zip(self._map(self.info, source), target, strict=True))
        single = not isinstance(source, list)
        found, patterned = self._expand(source, recursive, maxdepth, not moving)
        if single and (not recursive or maxdepth is not None):
            found = {name: info for name, info in found.items() if info["type"] == "file"}
        if not found:
            return []
        if isinstance(target, list):
            return list(zip(found.values(), target, strict=True))
        into = os.fspath(target).endswith("/") or to.isdir(target)
        keeps_name = single and (
            len(found) == 1 if patterned else into and not os.fspath(source).endswith("/")
        )
        base = to._strip_protocol(target).rstrip("/")
        marked = other_paths(list(found), "\0", exists=keeps_name, flatten=not single)
        plan = []
        for info, below in zip(found.values(), (name[1:] for name in marked), strict=True):
            if below and not uris.is_plain(below.removeprefix("/")):
                reason = "this key is not a clean path, so it has no safe place in a copy"
                raise errors.convert(errors.InvalidArgumentError(reason), "copy", info["name"])
            if below and recursive:
                place = to._locate(base + below)
                if place.store.fs.is_link(place.path):
                    reason = "is a link, which may lead out of the tree"
                    raise place.error(errors.FailedPreconditionError, "copy", reason)
            plan.append((info, base + below))
        return plan

    def _transfer(
        self, plan: Plan, to: Bulk, callback: Any, whole: bool, overwrite: bool = True
    ) -> None:
        def one(pair: tuple[Info, str]) -> None:
            source, target = self._uri(pair[0]["name"]), to._uri(pair[1])
            if to._intrans:
                with self.open(source) as old, to.open(target, "wb" if overwrite else "xb") as new:
                    shutil.copyfileobj(old, new)
            else:
                to._with_parents(target, lambda: self.env.copy(source, target, overwrite=overwrite))

        callback.set_size(len(plan))
        trees = [target for info, target in plan if info["type"] == "directory"]
        to._map(lambda name: to.makedirs(name, exist_ok=True), trees)
        if whole and _is_one_tree(plan) and is_tree(plan[0][0]) and not to._intrans:
            source, target = self._uri(plan[0][0]["name"]), to._uri(plan[0][1])
            self.env.copytree(source, target, overwrite=overwrite)  # it checks once, not per file
            callback.relative_update(len(plan))
            return
        callback.relative_update(len(trees))
        store = (to if self._is_local else self)._locate("/").store
        files = [pair for pair in plan if pair[0]["type"] == "file"]
        for _ in transfer.in_parallel(store, one, files, lambda pair: pair[0]["size"]):
            callback.relative_update()

    def copy(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> None:
        refuse_unknown(kw, "on_error")
        self._transfer(
            self._plan(path1, self, path2, recursive, maxdepth),
            self,
            DEFAULT_CALLBACK,
            _whole(path1, recursive, maxdepth),
        )

    def cp_file(self, path1: Any, path2: Any, **kwargs: Any) -> None:
        self.copy([path1], [path2], **kwargs)

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: Any = None, **kw: Any
    ) -> None:
        refuse_unknown(kw)
        if path1 == path2:
            return
        plan = self._plan(path1, self, path2, recursive, maxdepth, moving=True)
        if not plan:
            raise errors.FailedPreconditionError(f"moving {path1!r} needs recursive=True")
        plan = [pair for pair in plan if self._real(pair[0]["name"]) != self._real(pair[1])]
        if not plan:
            return

        def move(pair: tuple[Info, str]) -> None:
            source, target = self._uri(pair[0]["name"]), self._uri(pair[1])
            self._with_parents(target, lambda: self.env.move(source, target))

        if (
            _whole(path1, recursive, maxdepth)
            and _is_one_tree(plan)
            and not self.exists(plan[0][1])
        ):
            return move(plan[0])
        trees = [pair for pair in plan if is_tree(pair[0])]
        files = [pair for pair in plan if not is_tree(pair[0])]
        taken = {self._real(info["name"]) for info, _ in files}
        for _, target in files:
            if (real := self._real(target)) in taken:
                reason = "this would replace another of the files being moved"
                raise self._locate(target).error(errors.InvalidArgumentError, "move", reason)
            taken.add(real)
        for _, target in trees:
            self.makedirs(target, exist_ok=True)
        self._map(move, files)
        for info, _ in reversed(trees):
            self._prune(info["name"])

    def _real(self, path: Any) -> str:
        location = self._locate(path)
        return location.store.fs.real_path(location.path)

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: Any = None,
        **kw: Any,
    ) -> None:
        refuse_unknown(kw)
        local = self._local()
        self._transfer(
            self._plan(rpath, local, lpath, recursive, maxdepth),
            local,
            callback,
            _whole(rpath, recursive, maxdepth),
        )

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: Any = None,
        **kw: Any,
    ) -> None:
        refuse_unknown(kw, "mode")
        local = self._local()
        plan = local._plan(lpath, self, rpath, recursive, maxdepth)
        local._transfer(
            plan, self, callback, _whole(lpath, recursive, maxdepth), kw.get("mode") != "create"
        )

    def get_file(self, rpath: Any, lpath: Any = None, **kwargs: Any) -> None:
        if lpath is None or isfilelike(lpath) or kwargs.get("outfile"):
            super().get_file(rpath, lpath, **kwargs)
        else:
            self.get([rpath], [lpath], **kwargs)

    def put_file(self, lpath: Any, rpath: Any, **kwargs: Any) -> None:
        self.put([lpath], [rpath], **kwargs)
