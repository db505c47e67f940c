"""Directories made of key prefixes and markers, and deleting in batches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tfio_fs import errors
from tfio_fs.filesystem import Entry
from tfio_fs.stores.s3 import failures
from tfio_fs.stores.s3.client import Client
from tfio_fs.stores.s3.objects import Object, describe

#: Hadoop and EMR mark the directory `d` with an empty object `d_$folder$`.
HADOOP_MARKER = "_$folder$"

_not_for_xml = re.compile(r"[\x00-\x1f\ufffe\uffff]").search


class _Marker(Entry):
    """A directory, with what follows its name in the key that stands for it."""

    __slots__ = ("suffix",)

    def __init__(self, name: str, suffix: str) -> None:
        super().__init__(name, True)
        self.suffix = suffix


def _entry(item: dict[str, Any], skip: int) -> Entry:
    name, size = item["Key"][skip:], item["Size"]
    if not size:
        for suffix in ("/", HADOOP_MARKER):
            stem = name.removesuffix(suffix)
            if stem != name and (suffix == "/" or stem.rpartition("/")[2]):
                return _Marker(stem, suffix)
    return Entry(name, False, describe(item, size))


def list_dir(client: Client, bucket: str, prefix: str, start: str) -> Iterator[Entry]:
    directories = set()
    for page in client.pages(bucket, prefix + start, Delimiter="/"):
        entries = [_entry(item, len(prefix)) for item in page.get("Contents", ())]
        entries += [
            Entry(item["Prefix"][len(prefix) : -1], True) for item in page.get("CommonPrefixes", ())
        ]
        for entry in entries:
            if not entry.is_directory:
                if entry.name:  # else it is this directory's own marker
                    yield entry
            elif entry.name not in directories:
                directories.add(entry.name)
                yield entry


def list_tree(client: Client, bucket: str, prefix: str) -> Iterator[Entry]:
    for page in client.pages(bucket, prefix):
        for item in page.get("Contents", ()):
            if item["Key"] != prefix or item["Size"]:
                yield _entry(item, len(prefix))


def has_keys(client: Client, bucket: str, prefix: str) -> bool:
    return any(page.get("Contents") for page in client.pages(bucket, prefix, MaxKeys=1))


def hadoop_marker(directory: Object) -> Object | None:
    marker = Object(directory.client, directory.bucket, directory.key + HADOOP_MARKER)
    try:
        reply = marker.call("HeadObject")
    except (errors.NotFoundError, errors.PermissionDeniedError, errors.InvalidArgumentError):
        return None
    return None if reply.get("ContentLength") else marker


def remove_batch(
    client: Client, bucket: str, prefix: str, entries: Sequence[Entry]
) -> list[tuple[Entry, OSError]]:
    by_key = {prefix + e.name + (e.suffix if isinstance(e, _Marker) else ""): e for e in entries}
    failed: dict[str, OSError] = {}
    alone = [key for key in by_key if _not_for_xml(key)]
    if together := [{"Key": key} for key in by_key if not _not_for_xml(key)]:
        request = {"Objects": together, "Quiet": True}
        for item in client.call("DeleteObjects", Bucket=bucket, Delete=request).get("Errors", ()):
            error = failures.from_reply(0, item.get("Code", ""), item.get("Message", ""))
            if item.get("Key") not in by_key:
                raise error
            if isinstance(error, errors.UnavailableError):
                alone.append(item["Key"])
            else:
                failed[item["Key"]] = error
    for key in alone:
        try:
            Object(client, bucket, key).call("DeleteObject")
        except errors.OpError as error:
            failed[key] = error
    return [(by_key[key], error) for key, error in failed.items()]
