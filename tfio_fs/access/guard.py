"""A filesystem whose calls are logged, and retried where that is safe."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from tfio_fs import errors
from tfio_fs.filesystem import Entry, FileSystem
from tfio_fs.runtime import log
from tfio_fs.runtime.pool import Pool, context
from tfio_fs.runtime.retry import Retrier

T = TypeVar("T")

_WITHOUT_IO = ("translate_name", "check_name", "store_id", "os_path", "offers", "checksum")
#: After an attempt whose reply was lost, these errors mean that it took effect.
_DONE_ALREADY = {
    "remove": FileNotFoundError,
    "remove_dir": FileNotFoundError,
    "make_dir": FileExistsError,
}


def _is_repeatable(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """`args` are those that follow the path."""
    conditional = "options" in keywords and keywords["options"].if_version is not None
    exclusive = (name == "write" and args[1]) or (name == "copy" and args[2])
    return not (name in ("append", "rename") or exclusive or conditional)


class Guard:
    """Has the methods and attributes of `fs`. Thread-safe."""

    def __init__(self, fs: FileSystem, pool: Pool) -> None:
        self._fs, self._pool, self._logs, self._retrier = fs, pool, log.is_on(), Retrier()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._fs, name)
        if not callable(found) or name in _WITHOUT_IO:
            return found
        if name == "list_versions":
            return partial(self._call, name, lambda path: list(found(path)))
        return partial(self._list if name in ("list_dir", "list_tree") else self._call, name, found)

    def retry(self, attempt: Callable[[], T], **how: Any) -> T:
        context.pool = self._pool
        return self._retrier.call(attempt, **how)

    def _call(self, name: str, method: Any, path: str, *args: Any, **keywords: Any) -> Any:
        if self._logs:
            log.debug("%s.%s %r", type(self._fs).__name__, name, errors.redact(path))
        attempts = 0

        def attempt() -> Any:
            nonlocal attempts
            attempts += 1
            if attempts > 1 and name in _DONE_ALREADY:
                with errors.ignoring(_DONE_ALREADY[name]):
                    method(path)
                return None
            return method(path, *args, **keywords)

        return self.retry(attempt, repeatable=_is_repeatable(name, args, keywords))

    def _list(self, name: str, method: Any, path: str, *args: Any) -> Iterator[Entry]:
        listing = _Listing(partial(self._call, name, method, path, *args))
        while page := self.retry(listing.next_page, progress=lambda: listing.count):
            yield from page


class _Listing:
    """A lazy listing that, after a fault, starts again and skips what it has given."""

    _PAGE = 250

    def __init__(self, start: Callable[[], Iterable[Entry]]) -> None:
        self._start = start
        self._entries: Iterator[Entry] | None = None
        self.count = self._fingerprint = 0

    def next_page(self) -> list[Entry]:
        entries, self._entries = self._entries, None
        if entries is None:
            entries = iter(self._start())
            if sum(hash(entry.name) for entry in islice(entries, self.count)) != self._fingerprint:
                raise errors.AbortedError("the listing broke off, and has changed since")
        page = list(islice(entries, self._PAGE))
        self._entries = entries
        self.count += len(page)
        self._fingerprint += sum([hash(entry.name) for entry in page])
        return page
