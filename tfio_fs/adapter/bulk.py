"""The adapter's copies, moves and removals, by fsspec's rules for patterns and slashes."""

from __future__ import annotations

import os
import shutil
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import isfilelike, other_paths

from tfio_fs import errors
from tfio_fs.adapter.contents import Contents
from tfio_fs.adapter.queries import Info, is_tree, refuse_unknown
from tfio_fs.logic import uri as uris

#: Each source, with the name of its target.
Plan = list[tuple[Info, str]]


def _whole(source: Any, recursive: bool, maxdepth: Any) -> bool:
    """Whether directories are taken with all that is in them, keeping its layout."""
    return recursive and maxdepth is None and not isinstance(source, list)


def _outermost(plan: Plan) -> Plan:
    """Without what is inside one of its directories."""
    trees = {info["name"] for info, _ in plan if info["type"] == "directory"}
    return [pair for pair in plan if pair[0]["name"].rpartition("/")[0] not in trees]


class Bulk(Contents):
    def _local(self) -> Bulk:
        """This Env's adapter for local files."""
        raise NotImplementedError

    def rmdir(self, path: Any) -> None:
        self.env.rmdir(self._uri(path))

    def rm_file(self, path: Any) -> None:
        self.env.remove(self._exact_uri(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: Any = None) -> None:
        limited = recursive and maxdepth is not None
        found, _ = self._expand(path, limited, maxdepth)
        trees = [n for n, i in found.items() if is_tree(i)]
        if trees and not recursive:
            reason = "needs recursive=True"
            raise errors.convert(errors.IsDirectoryError(reason), "rm", self._uri(trees[0]))
        self._map(self.rm_file, found.keys() - set(trees))
        for name in reversed(trees):
            if limited:
                self._prune(name)
            elif self._parent(name) == name or self._parent(name) not in found:
                with errors.ignoring(errors.NotFoundError):  # it was only implied
                    self.env.rmtree(self._uri(name))

    def _prune(self, name: str) -> None:
        with errors.ignoring(errors.NotFoundError, errors.FailedPreconditionError):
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
            if (
                below
                and recursive
                and to._store.is_link(self.env.translate_name(to._uri(base + below)))
            ):
                reason = "is a link, which may lead out of the tree"
                raise errors.convert(errors.FailedPreconditionError(reason), "copy", base + below)
            plan.append((info, base + below))
        return plan

    def _transfer(
        self, plan: Plan, to: Bulk, callback: Any, whole: bool, overwrite: bool = True
    ) -> None:
        callback.set_size(len(plan))
        steps = _outermost(plan) if whole and not to._intrans else plan
        trees = [target for info, target in steps if info["type"] == "directory"]
        if steps is plan:
            to._map(lambda name: to.makedirs(name, exist_ok=True), trees)
            steps = [pair for pair in plan if pair[0]["type"] == "file"]
        if to._intrans:
            for info, target in steps:
                with (
                    self.open(info["name"]) as old,
                    to.open(target, "wb" if overwrite else "xb") as new,
                ):
                    shutil.copyfileobj(old, new)
        else:
            self._send(steps, to, existing="replace" if overwrite else "refuse")
        callback.relative_update(len(plan))

    def _send(self, steps: Plan, to: Bulk, **how: Any) -> None:
        if not to._store.implicit_parents:
            for parent in {to._parent(target) for _, target in steps}:
                to.makedirs(parent, exist_ok=True)
        pairs = [(self._uri(info["name"]), to._exact_uri(target)) for info, target in steps]
        self.env.transfer(pairs, **how)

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

        outermost = _outermost(plan)
        if _whole(path1, recursive, maxdepth) and not any(self.exists(to) for _, to in outermost):
            return self._send(outermost, self, move=True)
        trees = [pair for pair in plan if is_tree(pair[0])]
        self._send([pair for pair in plan if not is_tree(pair[0])], self, move=True)
        for _, target in trees:
            self.makedirs(target, exist_ok=True)
        for info, _ in reversed(trees):
            self._prune(info["name"])

    def _real(self, path: Any) -> str:
        return self._store.real_path(self.env.translate_name(self._uri(path)))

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
