"""blobs://, a flat store of keys in one SQLite table, as an ObjectStore driver."""

import io
import json
import os
import sqlite3
from contextlib import closing

from tfio_fs import AbortedError, Download, FileStat, ObjectStore, Page, fork_safe_lock

TABLE = "CREATE TABLE IF NOT EXISTS blobs (key TEXT PRIMARY KEY, etag, type, metadata, data BLOB)"
ABOUT = "length(data), etag, type, metadata"
LAST = "\U0010ffff"  # it sorts after any character of a key
lock = fork_safe_lock()


def describe(size, etag, content_type, metadata):
    return FileStat(size, version=etag, content_type=content_type, metadata=json.loads(metadata))


class BlobStore(ObjectStore):
    def __init__(self, database=None):
        self.database = os.path.abspath(database or os.environ.get("TFIO_BLOBS", "blobs.sqlite"))

    def query(self, sql, *args):
        with lock, closing(sqlite3.connect(self.database)) as db, db:
            db.execute(TABLE)
            return db.execute(sql, args).fetchall()

    def head_object(self, key, options):
        for about in self.query(f"SELECT {ABOUT} FROM blobs WHERE key = ?", key):
            return describe(*about)
        raise FileNotFoundError(key)

    def get_object(self, key, offset, n, options):
        sql = f"SELECT substr(data, ?, ?), {ABOUT} FROM blobs WHERE key = ?"
        for data, *about in self.query(sql, offset + 1, n, key):
            if offset >= (stat := describe(*about)).size:
                raise EOFError
            return Download(stat, offset, offset + len(data), io.BytesIO(data))
        raise FileNotFoundError(key)

    def list_objects(self, prefix, shallow, token, limit):
        sql = f"SELECT key, {ABOUT} FROM blobs WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
        rows = self.query(sql, token or prefix, prefix + LAST, limit + 1)
        objects, prefixes = [], set()
        for key, *about in rows[:limit]:
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if shallow and slash:
                prefixes.add(prefix + name + slash)
            else:
                objects.append((key, describe(*about)))
        if len(rows) <= limit:
            return Page(objects, sorted(prefixes))
        # The next page starts at the row left over, or after the keys that were rolled up.
        token = max([rows[limit][0], *(each + LAST for each in prefixes)])
        return Page(objects, sorted(prefixes), token)

    def put_object(self, key, data, options):
        row = (os.urandom(16).hex(), options.content_type, json.dumps(options.metadata or {}))
        if options.if_version:  # each is one statement, so a condition holds as the bytes land
            sql = "UPDATE blobs SET (etag, type, metadata, data) = (?, ?, ?, ?) WHERE key = ?"
            sql, args = f"{sql} AND etag = ?", (key, options.if_version)
        else:
            sql = f"INSERT OR {'IGNORE' if options.exclusive else 'REPLACE'} INTO blobs"
            sql, args = f"{sql} (etag, type, metadata, data, key) VALUES (?, ?, ?, ?, ?)", (key,)
        for about in self.query(f"{sql} RETURNING {ABOUT}", *row, data.read(), *args):
            return describe(*about)
        raise AbortedError("the condition does not hold")

    def delete_object(self, key):
        self.query("DELETE FROM blobs WHERE key = ?", key)
