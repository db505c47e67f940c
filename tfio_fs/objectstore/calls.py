"""A Driver's attempts, retried; and whether its server honours conditions."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tfio_fs import errors
from tfio_fs.filesystem import NO_OPTIONS, FileStat, Options
from tfio_fs.logic.attributes import TOKEN
from tfio_fs.logic.uri import scratch_name
from tfio_fs.objectstore.driver import Download, Driver
from tfio_fs.objectstore.reading import PinnedReader
from tfio_fs.runtime import fork
from tfio_fs.runtime.locks import RLock
from tfio_fs.runtime.retry import Retrier

T = TypeVar("T")

_WRITES_BEFORE_ASKING = 4


def _without_token(stat: FileStat) -> FileStat:
    if TOKEN not in stat.metadata:
        return stat
    metadata = dict(stat.metadata)
    return stat._replace(details={**stat.details, TOKEN: metadata.pop(TOKEN)}, metadata=metadata)


class Calls:
    """Thread-safe."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._retriers: dict[str, Retrier] = {}
        self._honours: dict[str | None, bool] = {}
        self._unsure_writes: Counter[str | None] = Counter()
        self.after_fork()
        fork.repair(self)

    def after_fork(self) -> None:
        self._asking = RLock()
        self._turns = [RLock() for _ in range(64)]

    def retry(self, key: str, attempt: Callable[[], T], **how: Any) -> T:
        bucket = key.partition("/")[0] if self.driver.buckets else ""
        retrier = self._retriers.get(bucket) or self._retriers.setdefault(bucket, Retrier())
        return retrier.call(attempt, most_attempts=self.driver.most_attempts(key), **how)

    def head(self, key: str, options: Options = NO_OPTIONS, **how: Any) -> FileStat:
        return _without_token(
            self.retry(key, partial(self.driver.head_object, key, options), **how)
        )

    def delete(self, key: str) -> None:
        with errors.ignoring(FileNotFoundError):
            self.retry(key, partial(self.driver.delete_object, key))

    def reader(
        self, key: str, first: tuple[int, int], known: FileStat | None, asked: Options = NO_OPTIONS
    ) -> PinnedReader:
        def get(offset: int, n: int, options: Options) -> Download | None:
            options = options._replace(version_id=asked.version_id) if asked.version_id else options
            found = self.driver.get_object(key, offset, n, options)
            return found and found._replace(stat=_without_token(found.stat))

        head = partial(self.head, key, asked)
        return PinnedReader(get, head, partial(self.retry, key), first, known)

    def turn(self, key: str) -> RLock:
        """Held from a look to a write, so that at least this process's writers do not race."""
        return self._turns[hash(key) % len(self._turns)]

    def honours_conditions(self, key: str, must_know: bool) -> bool | None:
        """None while it is not known. Finding out writes a scratch object, so the first few
        writes do without, unless they `must_know`.
        """
        if (known := self.driver.honours_conditions(key)) is not None:
            return known
        server = self.driver.store_id(f"/{key}")
        self._unsure_writes[server] += 1
        if must_know or self._unsure_writes[server] == _WRITES_BEFORE_ASKING:
            harmless = [] if must_know else [OSError]
            with self._asking, errors.ignoring(*harmless):
                if server not in self._honours:
                    self._honours[server] = self._find_out(key, must_know)
        return self._honours.get(server)

    def refuses_conditions(self, key: str) -> None:
        self._honours[self.driver.store_id(f"/{key}")] = False

    def _find_out(self, key: str, must_know: bool) -> bool:
        """Try writes that must be refused: beside `key`, since that is where the user may write."""
        scratch = key[: key.rfind("/") + 1] + scratch_name()
        wrong = Options(if_version='"0123456789abcdef0123456789abcdef"')

        if not must_know:  # someone who may not delete it should not be left with it
            self.delete(scratch)

        def is_refused(options: Options) -> bool:
            with errors.ignoring(errors.AbortedError, FileNotFoundError, FileExistsError):
                self.retry(key, lambda: self.driver.put_object(scratch, io.BytesIO(), options))
                return False
            return True

        with errors.ignoring(errors.UnimplementedError):
            if is_refused(wrong):
                return True
            try:  # MinIO lets that write pass where there is no object, but now there is one
                return is_refused(wrong) and is_refused(Options(exclusive=True))
            finally:
                with errors.ignoring(PermissionError):
                    self.delete(scratch)
        return False
