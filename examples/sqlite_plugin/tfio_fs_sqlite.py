"""sqlite://, a filesystem in one SQLite database."""

import os
import sqlite3
from contextlib import closing

from tfio_fs import Entry, FileStat, FileSystem, fork_safe_lock

# A directory is a row whose data is NULL.
SCHEMA = "CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, data BLOB, version TEXT)"

# A child that is forked while a thread is inside SQLite inherits its locks, so a fork waits.
lock = fork_safe_lock()


class SqliteReader(FileSystem):
    def __init__(self, database=None):
        self.database = os.path.abspath(database or os.environ.get("TFIO_SQLITE", "files.sqlite"))

    def query(self, sql, *args):
        with lock, closing(sqlite3.connect(self.database)) as db, db:
            db.execute(SCHEMA)
            return db.execute(sql, args).fetchall()

    def stat(self, path):
        if path == "/":
            return FileStat(is_directory=True)
        sql = "SELECT length(data), version FROM files WHERE path = ?"
        for size, version in self.query(sql, path):
            return FileStat(size or 0, is_directory=size is None, version=version)
        raise FileNotFoundError(path)

    def read(self, path, offset, n):
        sql = "SELECT substr(data, ?, ?) FROM files WHERE path = ?"
        for (data,) in self.query(sql, offset + 1, n, path):
            return data
        raise FileNotFoundError(path)


class SqliteFileSystem(SqliteReader):
    def list_dir(self, path, prefix):
        # Not LIKE, for which % and _ are patterns. "0" is the character after "/".
        stem = path.rstrip("/")
        sql = "SELECT path, data IS NULL FROM files WHERE path > ? AND path < ?"
        for child, is_directory in self.query(sql, f"{stem}/", f"{stem}0"):
            name = child.removeprefix(f"{stem}/")
            if "/" not in name:
                yield Entry(name, bool(is_directory))

    def insert(self, path, data, on_conflict=""):
        sql = f"INSERT INTO files VALUES (?, ?, hex(randomblob(16))) {on_conflict}"
        try:
            self.query(sql, path, data)
        except sqlite3.IntegrityError:
            raise FileExistsError(path) from None

    def write(self, path, data, exclusive):
        replace = "ON CONFLICT DO UPDATE SET data = excluded.data, version = excluded.version"
        self.insert(path, data, "" if exclusive else replace)

    def append(self, path, data):
        extend = "data = CAST(data || excluded.data AS BLOB), version = excluded.version"
        self.insert(path, data, f"ON CONFLICT DO UPDATE SET {extend}")

    def make_dir(self, path):
        self.insert(path, None)

    def remove(self, path):
        self.query("DELETE FROM files WHERE path = ?", path)

    def remove_dir(self, path):
        self.remove(path)
