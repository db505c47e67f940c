"""FTP, through the ftplib client of fsspec's filesystem."""

from __future__ import annotations

import contextlib
import ftplib
import hashlib
import io
import posixpath
import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import IO, Any

from tfio_fs import errors
from tfio_fs.filesystem import DIRECTORY, Entry, FileStat, Reader, WriteMode
from tfio_fs.runtime.pool import check_cancelled, context, sleep
from tfio_fs.stores.fsspec_store.connected import CHANGED, ConnectedStore, beside
from tfio_fs.stores.fsspec_store.failures import as_status

#: Asked for before a write. All but the last are what servers give anyway.
_FACTS = "type;size;modify;unique;unix.mode;"
_PLAIN = ("file", "dir")
_CHUNK = 1 << 18
#: A server may cut a longer command in two, and answer twice.
_MAX_PATH = 2000


def _describe(facts: dict[str, str]) -> FileStat:
    if facts["type"].lower() != "file":
        # By a directory's version, a walk knows where a link has led it before.
        return DIRECTORY._replace(version=facts.get("unique"))
    when = datetime.strptime(facts.get("modify", "19700101000000")[:14], "%Y%m%d%H%M%S")
    mtime_ns = int(when.replace(tzinfo=UTC).timestamp()) * 10**9
    details = {name: value for name, value in facts.items() if name in ("modify", "unique")}
    return FileStat(int(facts.get("size", 0)), mtime_ns, details=details)


def _facts(ftp: Any, name: str) -> dict[str, str]:
    """Of a file or a directory, or of the one that a link leads to."""
    with errors.ignoring(errors.UnimplementedError), as_status():
        line = ftp.sendcmd(f"MLST {name}").splitlines()[1].lstrip().partition(" ")[0]
        pairs = (fact.partition("=") for fact in line.split(";"))
        facts = {fact.lower(): value for fact, _, value in pairs}
        if "link" not in facts["type"]:
            return facts
    with as_status():
        ftp.voidcmd("TYPE I")
        try:
            facts = {"type": "file", "size": str(ftp.size(name))}
        except ftplib.error_perm:
            ftp.cwd(name)  # which does no harm, as all our names are absolute
            return {"type": "dir"}
        with errors.ignoring(ftplib.error_perm):
            facts["modify"] = ftp.sendcmd(f"MDTM {name}")[4:]
        return facts


def _look(ftp: Any, name: str) -> dict[str, str] | None:
    with errors.ignoring(FileNotFoundError):
        return _facts(ftp, name)
    return None


def _kinds(ftp: Any, name: str) -> dict[str, str]:
    """Each name's first letter in `ls -l`. All servers have LIST, and only it must show links."""
    lines: list[str] = []
    ftp.retrlines(f"LIST {name}", lines.append)
    kinds = {}
    for line in lines:
        if row := re.fullmatch(r"(\S)\S*(?: +\S+){7} (.+)", line):
            kinds[row[2].partition(" -> ")[0] if row[1] == "l" else row[2]] = row[1]
        elif line and not line.startswith("total "):
            kinds[line] = "?"
    return kinds


@contextlib.contextmanager
def _if_there(ftp: Any, name: str, cls: type[errors.OpError]) -> Iterator[None]:
    """A 550 means "missing" only if the name is."""
    try:
        yield
    except ftplib.error_perm as error:
        if _look(ftp, name):
            raise cls(f"the server says {error}") from error
        raise


@contextlib.contextmanager
def _declinable() -> Iterator[None]:
    """Around the commands that a write in place can do without."""
    try:
        yield
    except ftplib.error_perm as error:
        raise errors.UnimplementedError(f"the server says {error}") from error


def _send(ftp: Any, command: str, data: IO[bytes]) -> None:
    ftp.storbinary(command, data, _CHUNK, lambda _: check_cancelled())


@contextlib.contextmanager
def _creating(ftp: Any, name: str) -> Iterator[None]:
    """FTP's one exclusive command makes a directory, so that is the lock round a new file."""
    lock = beside(name, hashlib.sha256(name.rpartition("/")[2].encode()).hexdigest()[:16])
    end = time.monotonic() + context.pool.timeout
    while True:
        try:
            ftp.mkd(lock)
            break
        except ftplib.error_perm as error:
            if "exist" not in str(error).lower() and not _look(ftp, lock):
                raise
        if time.monotonic() > end:
            raise errors.AbortedError(f"another writer holds {lock}; if it has died, remove that")
        sleep(0.05)
    try:
        if _look(ftp, name):
            raise errors.AlreadyExistsError("already exists")
        yield
    finally:
        ftp.rmd(lock)


class FtpStore(ConnectedStore):
    def _set_timeout(self, fs: Any, seconds: float) -> None:
        fs.ftp.timeout = seconds
        fs.ftp.sock.settimeout(seconds)

    def _hang_up(self, fs: Any) -> None:
        fs.ftp.close()

    def _is_open(self, fs: Any) -> bool:
        return fs.ftp.sock is not None

    def check_name(self, path: str) -> None:
        if "\r" in path or "\n" in path:
            raise errors.InvalidArgumentError("FTP has no way to send a line break in a name")
        if len(path.encode(errors="replace")) > _MAX_PATH:
            raise errors.InvalidArgumentError(f"over FTP, a path may have {_MAX_PATH} bytes")

    def stat(self, path: str) -> FileStat:
        with self.at(path) as (fs, name):
            return _describe(_facts(fs.ftp, name))

    def is_link(self, path: str) -> bool:
        """Only for a link to a directory, since asking lists the parent."""
        with self.at(path) as (fs, name):
            found, (parent, base) = _look(fs.ftp, name), posixpath.split(name)
            is_directory = found is not None and _describe(found).is_directory
            return is_directory and _kinds(fs.ftp, parent).get(base) == "l"

    def list_dir(self, path: str, prefix: str) -> Iterable[Entry]:
        if not self.stat(path).is_directory:
            return []
        with self.at(path) as (fs, name), _if_there(fs.ftp, name, errors.PermissionDeniedError):
            kinds = _kinds(fs.ftp, name)
            try:
                with as_status():
                    listed = [
                        (each, f) for each, f in fs.ftp.mlsd(name) if f["type"].lower() in _PLAIN
                    ]
                stats = {each: _describe(facts) for each, facts in listed}
                entries = {each: Entry(each, s.is_directory, s) for each, s in stats.items()}
            except errors.UnimplementedError as error:
                if "?" in kinds.values():
                    reason = "the server lists neither by MLSD nor as `ls -l` does"
                    raise errors.UnimplementedError(reason) from error
                entries = {each: Entry(each, kind == "d") for each, kind in kinds.items()}
            for link in (each for each, kind in kinds.items() if kind == "l"):
                target = _look(fs.ftp, posixpath.join(name, link))
                entries[link] = Entry(
                    link, bool(target and _describe(target).is_directory), None, True
                )
        return [entry for each, entry in entries.items() if each not in (".", "..")]

    def open_reader(self, path: str, first: tuple[int, int], known: FileStat | None) -> Reader:
        return _Handle(self, path)

    def read(self, path: str, offset: int, n: int) -> bytes:
        with self.at(path) as (fs, name):
            fs.ftp.voidcmd("TYPE I")
            with _if_there(fs.ftp, name, errors.PermissionDeniedError):
                connection = fs.ftp.transfercmd(f"RETR {name}", offset or None)
            with connection, connection.makefile("rb") as stream:
                data = bytes(stream.read(n))
            try:
                fs.ftp.voidresp()
            except ftplib.error_temp:  # as it should say, if we hung up before the file's end
                if len(data) < n:
                    raise
            return data

    def _stage(self, fs: Any, name: str, staged: str, data: IO[bytes], exclusive: bool) -> None:
        with errors.ignoring(ftplib.error_perm):
            fs.ftp.sendcmd(f"OPTS MLST {_FACTS}")
        if old := None if exclusive else _look(fs.ftp, name):
            permissions = old.get("unix.mode", "").removeprefix("0o")
            is_writable = permissions.isdecimal() and int(permissions, 8) & 0o200
            if not is_writable or "l" in _kinds(fs.ftp, name).values():
                raise errors.UnimplementedError("a rename would lose its permissions, or a link")
            _send(fs.ftp, f"STOR {staged}", io.BytesIO())
            with _declinable():
                fs.ftp.voidcmd(f"SITE CHMOD {permissions} {staged}")
        _send(fs.ftp, f"STOR {staged}", data)
        with _creating(fs.ftp, name) if exclusive else contextlib.nullcontext(), _declinable():
            fs.ftp.rename(staged, name)

    def _write_in_place(self, fs: Any, name: str, data: IO[bytes], mode: WriteMode) -> None:
        with _creating(fs.ftp, name) if mode == "x" else contextlib.nullcontext():
            _send(fs.ftp, f"{'APPE' if mode == 'a' else 'STOR'} {name}", data)

    def remove(self, path: str) -> None:
        with self.at(path) as (fs, name), _if_there(fs.ftp, name, errors.PermissionDeniedError):
            fs.ftp.delete(name)

    def make_dir(self, path: str) -> None:
        with self.at(path) as (fs, name), _if_there(fs.ftp, name, errors.AlreadyExistsError):
            fs.ftp.mkd(name)

    def remove_dir(self, path: str) -> None:
        with self.at(path) as (fs, name), _if_there(fs.ftp, name, errors.FailedPreconditionError):
            fs.ftp.rmd(name)


class _Handle(Reader):
    """FTP has no open files, and times in seconds. A file renamed into place has a new `unique`."""

    def __init__(self, store: FtpStore, path: str) -> None:
        self._store, self._path, self.stat = store, path, store.stat(path)
        if self.stat.is_directory:
            raise errors.IsDirectoryError("is a directory")

    def read(self, offset: int, n: int) -> bytes:
        with errors.ignoring(FileNotFoundError):
            data = self._store.read(self._path, offset, n)
            if self._store.stat(self._path) == self.stat:
                return data
        raise errors.AbortedError(CHANGED)
