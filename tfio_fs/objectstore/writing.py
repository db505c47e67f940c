"""Writing, appending to and copying an object.

An append is an upload whose first parts are copied, inside the store, from the version it adds to,
and which commits only if that version is still current. A large copy is one that adds nothing.

A reply can be lost after the request took effect. So a write that cannot simply be sent again
carries a random token in its metadata, and on any failure looks for that token before reporting.
If the token cannot settle it, the error says that the outcome is unknown.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import time
from collections.abc import Callable
from typing import IO, Any, TypeVar

from tfio_fs import errors
from tfio_fs.filesystem import (
    FileStat,
    Inferred,
    MultipartUpload,
    Options,
    Progress,
    WriteMode,
    ignore,
)
from tfio_fs.logic.attributes import TOKEN
from tfio_fs.logic.parts import Layout
from tfio_fs.objectstore.calls import Calls
from tfio_fs.runtime.locks import RLock
from tfio_fs.runtime.pool import Task, aside, context, start_aside
from tfio_fs.runtime.retry import PASSING

T = TypeVar("T")

_LOOK_SECONDS = 3.0
_ABORT_SECONDS = 0.5
_CHANGED = "another writer changed the object first"
#: Stands for an object that is known not to exist.
_NOTHING = FileStat(-1)


def _may_have_landed(error: errors.OpError) -> bool:
    refused = isinstance(error, errors.UnreachableError | errors.ThrottledError)
    return isinstance(error, PASSING) and not refused and not 400 <= error.http_status < 500


class ObjectUpload(MultipartUpload):
    """The new object starts with the bytes of `base`, which is at `source` or else at `key`."""

    def __init__(
        self,
        calls: Calls,
        key: str,
        mode: WriteMode,
        options: Options,
        base: FileStat | None = None,
        *,
        size: int | None = None,
        in_parts: bool = False,
        source: str | None = None,
        progress: Progress = ignore,
    ) -> None:
        self._calls, self._driver, self._key, self._mode = calls, calls.driver, key, mode
        self._base, self._source, self._progress = base, source or key, progress
        self._kept = base.size if base else 0
        self._limits = self._driver.part_limits(key) if in_parts else None
        self._layout = self._limits and Layout(self._limits, self._kept, None if base else size)
        if mode == "a" and base:
            if not base.version:
                raise errors.FailedPreconditionError(
                    "with no version, another appender goes unseen"
                )
            if options.if_version not in (None, base.version):
                raise errors.AbortedError(_CHANGED)
            options = options._replace(if_version=base.version)
        elif options.if_version and not calls.honours_conditions(key, must_know=True):
            raise errors.UnimplementedError(
                "this server ignores conditions, so if_version cannot work"
            )
        self._options = options._replace(exclusive=mode != "w" and not options.if_version)
        self._conditional = bool(self._options.exclusive or self._options.if_version)
        self._token = os.urandom(16).hex()
        self._lock = RLock()
        self._upload: Any = None
        self._creating_took = 0.0
        self._in_doubt: set[str] = set()  # the steps of which a failed attempt may have landed
        self._receipts: dict[int, Any] = {}
        self._sizes: dict[int, int] = {}
        self._creating: Task[None] | None = None
        self._aborted = False

    def send(self, data: bytes) -> FileStat:
        """Do the whole upload in one call, and abort it if that fails."""
        try:
            return self.commit(io.BytesIO(data))
        except BaseException:
            if self._creating:
                aside(self.abort).join(_ABORT_SECONDS)
            raise

    def part_size(self, index: int) -> int:
        return self._layout.part_size(index) if self._layout else sys.maxsize

    def start(self) -> None:
        with self._lock:
            if self._creating is None and not self._aborted:
                # On a thread that no interrupt reaches, so that what it creates can be aborted.
                self._creating = Task(self._create)
                start_aside(self._creating)
        if self._creating is None or self._aborted:
            raise errors.CancelledError("the upload was aborted")
        self._creating.join()
        self._creating.result()

    def _create(self) -> None:
        def attempt() -> Any:
            # After a lost reply it has to go on: the twin is found by the upload that follows it.
            if self._aborted and "create" not in self._in_doubt:
                raise errors.CancelledError("the upload was aborted")
            return self._driver.create_upload(self._key, self._stored, copies)

        self._stored = self._attributes(tracked=True)
        copies, began = bool(self._layout and self._layout.copies), time.monotonic()
        self._upload = self._change("create", attempt)
        self._creating_took = time.monotonic() - began

    def put_part(self, index: int, data: IO[bytes]) -> None:
        assert self._layout
        self._sizes[index] = data.seek(0, os.SEEK_END)
        number = index + len(self._layout.copies) + 1
        body = data if index else self._after_resent(data, self._layout.resent)
        self.start()

        def attempt() -> Any:
            body.seek(0)
            return self._driver.upload_part(self._key, self._upload, number, body)

        self._receipts[number] = self._calls.retry(self._key, attempt)

    def commit(self, whole: IO[bytes] | None) -> FileStat:
        if whole is not None and self._limits and self._base:
            self._layout = Layout(self._limits, self._kept, None, few=True)
        copies = self._layout.copies if self._layout else []
        try:
            if whole is not None and not copies and self._creating is None:
                stat = self._put(whole)
            else:
                resent = self._layout.resent if self._layout else 0
                if whole is not None and (whole.seek(0, os.SEEK_END) or resent or not copies):
                    self.put_part(0, whole)
                stat = self._complete(copies)
        except OSError as cause:
            error = errors.classify(cause)
            if self._options.if_version and isinstance(error, errors.NotFoundError):
                raise errors.AbortedError(_CHANGED) from cause
            raise
        metadata = {k: v for k, v in (self._stored.metadata or {}).items() if k != TOKEN}
        size = self._kept + sum(self._sizes.values())
        content_type = stat.content_type or self._stored.content_type
        return stat._replace(size=size, content_type=content_type, metadata=metadata, details={})

    def abort(self) -> None:
        with self._lock:
            self._aborted = True
        if self._creating:
            self._creating.cancel()  # which matters only if its thread never started
            self._creating.join()
        with errors.ignoring(FileNotFoundError, errors.AbortedError):
            if self._upload is not None:
                self._abort_twins()
                self._calls.retry(
                    self._key, lambda: self._driver.abort_upload(self._key, self._upload)
                )

    def _after_resent(self, data: IO[bytes], n: int) -> IO[bytes]:
        """`data`, with the last `n` bytes of the old object in front."""
        if not (self._base and n):
            return data
        offset = self._base.size - n
        with contextlib.closing(self._calls.reader(self._source, (offset, n), None)) as reader:
            if reader.stat.version != self._base.version:
                raise errors.AbortedError(_CHANGED)
            data.seek(0)
            joined = io.BytesIO(reader.read(offset, n) + data.read())
        self._progress(n)
        return joined

    def _attributes(self, tracked: bool) -> Options:
        """The options, filled in from any old object. If `tracked`, with this write's token."""
        options = self._options
        if self._base or options.preserve:
            old = self._base or _NOTHING
            if self._source == self._key or not old.content_type:  # a listing does not give it
                old = self._calls.head(self._source)
            if self._base and old.version != self._base.version:
                raise errors.AbortedError(_CHANGED)
            preserve = self._mode == "a" or bool(options.preserve)
            kept = self._calls.retry(
                self._source, lambda: self._driver.kept_details(self._source, old, preserve)
            )
            options = options._replace(
                content_type=options.content_type
                or (old.content_type and Inferred(old.content_type)),
                metadata=old.metadata if options.metadata is None else options.metadata,
                details={**kept, **(options.details or {})},
            )
        if tracked:
            options = options._replace(metadata={**(options.metadata or {}), TOKEN: self._token})
        return options

    def _put(self, whole: IO[bytes]) -> FileStat:
        self._sizes[0] = whole.seek(0, os.SEEK_END)
        self._stored = self._attributes(tracked=self._conditional)
        body = self._after_resent(whole, self._kept)

        def attempt(options: Options) -> FileStat:
            body.seek(0)
            return self._driver.put_object(self._key, body, options)

        if not self._conditional:
            return self._calls.retry(self._key, lambda: attempt(self._stored))
        return self._publish(attempt)

    def _complete(self, copies: list[tuple[int, int]]) -> FileStat:
        def copy_part(index: int) -> None:
            assert self._base
            source = (self._source, self._base, copies[index])
            self._receipts[index + 1] = self._calls.retry(
                self._key,
                lambda: self._driver.copy_part(self._key, self._upload, index + 1, *source),
            )
            self._progress(copies[index][1] - copies[index][0])

        self.start()
        list(context.pool.map(copy_part, range(len(copies))))
        if copies and self._source != self._key:
            self._check_source()
        self._abort_twins()
        receipts = [self._receipts[number] for number in sorted(self._receipts)]
        try:
            return self._publish(
                lambda options: self._driver.complete_upload(
                    self._key, self._upload, receipts, options
                )
            )
        except errors.InvalidArgumentError as error:
            if self._layout and not self._layout.is_even(len(receipts)):
                reason = f"{error.reason}; if this store needs equal parts, set part_size"
                raise errors.InvalidArgumentError(reason) from error
            raise

    def _check_source(self) -> None:
        """Some servers ignore the condition on a part's source, so the parts might be mixed."""
        assert self._base
        is_unsure = not self._driver.honours_conditions(self._source)
        if is_unsure and self._calls.head(self._source).version != self._base.version:
            raise errors.AbortedError("the source changed while it was being copied")

    def _publish(self, attempt: Callable[[Options], FileStat]) -> FileStat:
        """Where the server may ignore the write's condition, check it by a look first."""
        if not self._conditional:
            return self._settled(attempt, self._stored)
        honours = self._calls.honours_conditions(self._key, must_know=False)
        # A server that was only found to honour `if_version` may let it pass on a deleted object.
        if honours and (self._mode != "w" or self._driver.honours_conditions(self._key)):
            return self._settled(attempt, self._stored)
        with self._calls.turn(self._key):
            if (now := self._look(None)) is not None:
                self._check(now)
            if honours is not False:
                try:
                    return self._settled(attempt, self._stored)
                except errors.UnimplementedError:
                    self._calls.refuses_conditions(self._key)
            return self._settled(attempt, self._stored._replace(exclusive=None, if_version=None))

    def _check(self, now: FileStat) -> None:
        if self._mode == "x" and now is not _NOTHING:
            raise errors.AlreadyExistsError("already exists")
        if now.version != self._options.if_version:
            raise errors.AbortedError(_CHANGED)

    def _settled(self, attempt: Callable[[Options], FileStat], options: Options) -> FileStat:
        """Publish. After a failure, look for the token: an earlier attempt may have landed."""
        try:
            return self._change("publish", lambda: attempt(options))
        except OSError as cause:
            error, in_doubt = errors.classify(cause), "publish" in self._in_doubt
            refused = isinstance(error, errors.AbortedError | errors.AlreadyExistsError)
            if not (in_doubt or refused):
                raise
            now = self._look(_LOOK_SECONDS if error.exhausted else None)
            if now and now.details.get(TOKEN) == self._token:
                return now
            # The next conditional writer may have built on our bytes, but does not keep our token.
            built_on = refused and self._conditional and self._mode != "x"
            if in_doubt and now is None and error.exhausted:
                error.reason += "; the write may have landed"
                raise error from None
            if in_doubt and (now is None or built_on):
                reason = f"a reply was lost, and the write may have landed: {error.reason}"
                raise errors.UnknownError(reason) from cause
            if refused and self._mode == "x" and (now is not _NOTHING or error.http_status == 412):
                raise errors.AlreadyExistsError("already exists") from cause
            if refused and self._conditional:
                raise errors.AbortedError(f"{_CHANGED}: {error.reason}") from cause
            raise

    def _look(self, timeout: float | None) -> FileStat | None:
        """What is at the target: _NOTHING, or None if that cannot be found out."""
        timeout = timeout and min(timeout, context.pool.timeout / 4)
        with errors.ignoring(OSError):
            with errors.ignoring(FileNotFoundError):
                return self._calls.head(self._key, timeout=timeout)
            return _NOTHING
        return None

    def _change(self, step: str, call: Callable[[], T]) -> T:
        """Retry a call, and note the step as in doubt if a failed attempt may have landed."""

        def attempt() -> T:
            try:
                return call()
            except OSError as error:
                if _may_have_landed(errors.classify(error)):
                    self._in_doubt.add(step)
                raise

        return self._calls.retry(self._key, attempt)

    def _abort_twins(self) -> None:
        """An attempt to create the upload, whose reply was lost, may have left another one."""
        if "create" in self._in_doubt:
            self._in_doubt.discard("create")
            search = (self._key, self._upload, self._creating_took + 1)
            with errors.ignoring(OSError):
                self._calls.retry(
                    self._key, lambda: self._driver.abort_twins(*search), timeout=_LOOK_SECONDS
                )
