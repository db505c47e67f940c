"""Filesystems with one realistic bug each, for `--plugin=support.mutants`."""

import contextlib
import fnmatch
import io
import os
import posixpath
import threading
import time
import unicodedata
from urllib.parse import unquote

from support import sound
from support.sound import Fast, Flat, Listing, Plain, ReadOnly
from tfio_fs import Entry, UnimplementedError


def mutant(case):
    """`case` is a -k expression for what must fail. test_conformance_kit.py reads it as text."""
    return sound.register


# Reading


@mutant("test_read_gives_exactly_the_range")
class InclusiveRange(ReadOnly):
    def read(self, path, offset, n):
        return super().read(path, offset, n + 1)


@mutant("test_ranges")
class OffsetFromOne(ReadOnly):
    def read(self, path, offset, n):
        return super().read(path, max(0, offset - 1), n)


@mutant("test_long_read_is_not_cut_short")
class ShortReadTakenForEnd(ReadOnly):
    def read(self, path, offset, n):
        return super().read(path, offset, min(n, 1 << 20))


@mutant("test_read_gives_exactly_the_range")
class TranslatesNewlines(ReadOnly):
    def read(self, path, offset, n):
        return super().read(path, offset, n).replace(b"\r", b"\n")


@mutant("StatEmptyFile")
class EmptyFileIsDirectory(ReadOnly):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(is_directory=not found.size)


@mutant("StatNotFound")
class MissingIsKeyError(ReadOnly):
    def stat(self, path):
        try:
            return super().stat(path)
        except FileNotFoundError:
            raise KeyError(path) from None


@mutant("test_stat_of_a_file_is_right_and_steady")
class TimeIsNow(ReadOnly):
    def stat(self, path):
        return super().stat(path)._replace(mtime_ns=time.time_ns())


@mutant("test_denied_is_not_missing")
class DeniedIsMissing(ReadOnly):
    def stat(self, path):
        try:
            return super().stat(path)
        except OSError:
            raise FileNotFoundError(path) from None


# Versions


@mutant("test_open_sees_the_newest")
class VersionIsSize(Plain):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(version=str(found.size))


@mutant("test_version_follows_the_bytes")
class VersionInSeconds(Plain):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(version=str(found.mtime_ns // 10**9))


@mutant("test_version_follows_the_bytes and recreate")
class VersionRestarts(Plain):
    def __init__(self):
        super().__init__()
        self.writes = {}

    def stat(self, path):
        return super().stat(path)._replace(version=str(self.writes.get(path)))

    def write(self, path, data, exclusive):
        super().write(path, data, exclusive)
        self.writes[path] = self.writes.get(path, 0) + 1

    def remove(self, path):
        super().remove(path)
        del self.writes[path]


@mutant("test_queries_are_not_remembered")
class RemembersListings(Plain):
    def __init__(self):
        super().__init__()
        self.listings = {}

    def list_dir(self, path, prefix):
        return self.listings.setdefault((path, prefix), super().list_dir(path, prefix))


@mutant("test_handle_keeps_its_version")
class ReaderNotPinned(Fast):
    def open_reader(self, path, first, known):
        reader = super().open_reader(path, first, known)
        reader.read = lambda offset, n: self.read(path, offset, n)
        return reader


# Names and listings


@mutant("test_odd_names_are_distinct")
class DecodesPercent(ReadOnly):
    def allowed(self, path):
        return unquote(path)


@mutant("test_odd_names_are_listed")
class NormalizesListedNames(Listing):
    def list_dir(self, path, prefix):
        found = super().list_dir(path, prefix)
        return [Entry(unicodedata.normalize("NFC", e.name), e.is_directory) for e in found]


@mutant("test_odd_names_are_changed_one_by_one")
class RemoveExpandsWildcards(Plain):
    def remove(self, path):
        parent, pattern = posixpath.split(path)
        for name in {pattern, *fnmatch.filter(self.store.list_names(parent), pattern)}:
            super().remove(f"{parent}/{name}")


@mutant("test_a_prefix_is_not_a_name")
class AnyPrefixExists(Flat):
    def stat(self, path):
        longer = [key for key in self.objects if key.startswith(path)]
        if longer and path not in self.objects:
            return super().stat(posixpath.dirname(longer[0]))
        return super().stat(path)


@mutant("test_more_than_a_page")
class DropsSecondPage(Listing):
    def list_dir(self, path, prefix):
        return super().list_dir(path, prefix)[:1000]


@mutant("test_more_than_a_page")
class RepeatsPageBoundary(Listing):
    def list_dir(self, path, prefix):
        found = super().list_dir(path, prefix)
        return found[:1000] + found[999:] if len(found) > 1000 else found


@mutant("GetChildren")
class ListsFullPaths(Listing):
    def list_dir(self, path, prefix):
        return [Entry(f"{path}/{e.name}", e.is_directory) for e in super().list_dir(path, prefix)]


@mutant("test_list_dir_gives_each_child_once")
class ListsDirectoriesAsFiles(Listing):
    def list_dir(self, path, prefix):
        return [Entry(entry.name) for entry in super().list_dir(path, prefix)]


@mutant("test_denied_is_not_empty")
class SwallowsListingErrors(Listing):
    def list_dir(self, path, prefix):
        with contextlib.suppress(OSError):
            return super().list_dir(path, prefix)
        return []


# Writing


@mutant("test_overwrite_replaces_everything")
class DoesNotTruncate(Plain):
    def write(self, path, data, exclusive):
        with contextlib.suppress(FileNotFoundError):
            data += self.whole(path)[len(data) :]
        super().write(path, data, exclusive)


@mutant("test_Close")
class SkipsEmptyWrites(Plain):
    def write(self, path, data, exclusive):
        if data:
            super().write(path, data, exclusive)


@mutant("test_exclusive_is_decided_at_close")
class IgnoresExclusive(Plain):
    def write(self, path, data, exclusive):
        super().write(path, data, False)


@mutant("test_RoundTripWithAppendableFile")
class AppendOverwrites(Plain):
    def append(self, path, data):
        self.write(path, data, False)


@mutant("DeleteFileFromDirectory")
class RemoveUnimplemented(Plain):
    def remove(self, path):
        raise UnimplementedError("not yet")


@mutant("test_any_sequence_of_calls")
class RemovesEmptiedParent(Plain):
    def remove(self, path):
        super().remove(path)
        with contextlib.suppress(OSError):
            self.remove_dir(posixpath.dirname(path))


# Fast paths


@mutant("test_abort_leaves_no_trace")
class CommitsOnAbort(Fast):
    def open_upload(self, path, mode, base, size):
        upload = super().open_upload(path, mode, base, size)
        upload.abort = lambda: upload.commit(None)
        return upload


@mutant("test_nothing_shows_before_close")
class TruncatesAtOpen(Fast):
    def open_upload(self, path, mode, base, size):
        if mode == "w":
            self.write(path, b"", False)
        return super().open_upload(path, mode, base, size)


@mutant("test_large_write")
class SortsPartsAsText(Fast):
    def open_upload(self, path, mode, base, size):
        upload = super().open_upload(path, mode, base, size)
        upload.joined = lambda: b"".join(upload.parts[i] for i in sorted(upload.parts, key=str))
        return upload


@mutant("test_siblings_are_left_alone and rename")
class RenameMovesSiblings(Flat):
    def rename(self, source, target):
        for key in [key for key in self.objects if key.startswith(source)]:
            self.objects[target + key.removeprefix(source)] = self.objects.pop(key)


@mutant("test_onto_itself")
class RenameIsCopyThenDelete(Plain):
    def rename(self, source, target):
        self.write(target, self.whole(source), False)
        self.remove(source)


@mutant("CopyFileOverwrite")
class CopyKeepsOldTarget(Fast):
    def copy(self, source, target, stat, exclusive, progress):
        with contextlib.suppress(FileExistsError):
            self.write(target, self.whole(source), True)
        progress(stat.size)


@mutant("test_same_as_the_fallback and list_tree")
class TreeStopsAtDepthTwo(Fast):
    def list_tree(self, path):
        return (entry for entry in super().list_tree(path) if entry.name.count("/") < 2)


@mutant("test_reader_whatever_the_hints")
class TrustsKnownVersion(Fast):
    def open_reader(self, path, first, known):
        reader = super().open_reader(path, first, known)
        reader.stat = known or reader.stat
        return reader


# Threads and processes. Each sleep stands for a round trip to the store.


@mutant("test_threads_share_a_handle")
class SharedCursor(Fast):
    def open_reader(self, path, first, known):
        reader = super().open_reader(path, first, known)
        file = io.BytesIO(reader.content)

        def read(offset, n):
            file.seek(offset)
            time.sleep(0.002)
            return file.read(n)

        reader.read = read
        return reader


@mutant("test_exclusive_write_has_one_winner")
class ChecksThenWrites(Plain):
    def write(self, path, data, exclusive):
        if exclusive and posixpath.basename(path) in self.store.list_names(posixpath.dirname(path)):
            raise FileExistsError(path)
        time.sleep(0.02)
        super().write(path, data, False)


@mutant("test_appenders_lose_nothing")
class AppendRewrites(Plain):
    def append(self, path, data):
        old = b""
        with contextlib.suppress(FileNotFoundError):
            old = self.whole(path)
        time.sleep(0.02)
        self.write(path, old + data, False)


@mutant("test_overwrite_is_atomic")
class DeletesThenWrites(Plain):
    def write(self, path, data, exclusive):
        if not exclusive:
            with contextlib.suppress(FileNotFoundError):
                self.remove(path)
        time.sleep(0.02)
        super().write(path, data, exclusive)


@mutant("test_fork_during_reads")
class ConnectionDiesInChild(ReadOnly):
    connected_in = os.getpid()

    def read(self, path, offset, n):
        if os.getpid() != self.connected_in:
            raise ConnectionResetError
        return super().read(path, offset, n)


@mutant("test_fork_during_reads")
class LockHeldAcrossFork(ReadOnly):
    lock = threading.Lock()

    def read(self, path, offset, n):
        with self.lock:
            time.sleep(0.05)
            return super().read(path, offset, n)


@mutant("test_env_pickles")
class HoldsWhatCannotPickle(ReadOnly):
    def read(self, path, offset, n):
        self.connection = threading.local()
        return super().read(path, offset, n)
