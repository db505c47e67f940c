"""Filesystems with one realistic bug each, for `--plugin=support.mutants`."""

import contextlib
import fnmatch
import gzip
import io
import os
import posixpath
import threading
import time
import unicodedata
from urllib.parse import quote, unquote

from support import sound
from support.shapes import (
    NO_OPTIONS,
    PAGE,
    Connected,
    Objects,
    Optioned,
    Paged,
    Shared,
    Sparse,
    Staged,
    StagedUpload,
)
from support.sound import Fast, Flat, Listing, Plain, ReadOnly
from tfio_fs import AbortedError, Entry, Options, UnimplementedError
from tfio_fs.filesystem import BytesReader

#: For each mutant's class, the case that must fail on it.
CASES = {}


def mutant(case):
    """`case` is a function's name, then any of its parameters. The kit's tests read it as text."""

    def register(cls):
        CASES[cls] = case
        return sound.register(cls)

    return register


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


@mutant("test_case StatEmptyFile")
class EmptyFileIsDirectory(ReadOnly):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(is_directory=not found.size)


@mutant("test_case StatNotFound")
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


@mutant("test_times_are_in_nanoseconds")
class TimeInSeconds(ReadOnly):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(mtime_ns=found.mtime_ns // 10**9)


@mutant("test_times_are_in_nanoseconds")
class ListedTimeInMilliseconds(Listing):
    def list_dir(self, path, prefix):
        return [
            Entry(e.name, e.is_directory, e.stat._replace(mtime_ns=e.stat.mtime_ns // 10**6))
            for e in super().list_dir(path, prefix)
        ]


@mutant("test_offsets_do_not_wrap")
class OffsetIn32Bits(Staged):
    def read(self, path, offset, n):
        return super().read(path, offset % 2**32, n)


@mutant("test_file_of_over_4_gib")
class ReadOnlyOffsetIn32Bits(Sparse):
    def read(self, path, offset, n):
        return super().read(path, offset % 2**32, n)


@mutant("test_file_of_over_4_gib")
class SizeIn32Bits(Sparse):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(size=found.size % 2**32)


# Outages


@mutant("test_lost_is_not_missing")
class OutageIsMissing(ReadOnly):
    def stat(self, path):
        try:
            return super().stat(path)
        except ConnectionError:
            raise FileNotFoundError(path) from None


@mutant("test_read_is_whole_or_fails")
class OutageIsTheClientsOwnError(ReadOnly):
    def read(self, path, offset, n):
        try:
            return super().read(path, offset, n)
        except ConnectionError:
            raise RuntimeError("the client has lost its server") from None


@mutant("test_listing_is_whole_or_fails")
class ListingEndsQuietly(Paged):
    def list_dir(self, path, prefix):
        found = super().list_dir(path, prefix)
        yield next(found)
        with contextlib.suppress(ConnectionError):  # on any page but the first
            yield from found


@mutant("test_write_is_whole_or_absent small")
class WritesInTwoRequests(Plain):
    def write(self, path, data, exclusive):
        super().write(path, data[:500], exclusive)
        self.append(path, data[500:])


@mutant("test_remove_is_done_or_fails")
class RemoveSwallowsErrors(Plain):
    def remove(self, path):
        with contextlib.suppress(OSError):
            super().remove(path)


# Versions


@mutant("test_open_sees_the_newest")
class VersionIsSize(Plain):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(version=str(found.size))


@mutant("test_open_sees_the_newest overwrite")
class ReadOnlyVersionIsConstant(ReadOnly):
    def stat(self, path):
        return super().stat(path)._replace(version="1")


@mutant("test_version_follows_the_bytes overwrite")
class VersionInSeconds(Plain):
    def stat(self, path):
        found = super().stat(path)
        return found._replace(version=str(found.mtime_ns // 10**9))


@mutant("test_version_follows_the_bytes recreate")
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


@mutant("test_handle_keeps_its_version overwrite")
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


@mutant("test_long_names_are_distinct")
class CutsLongPaths(Flat):
    def stat(self, path):
        return super().stat(path[:255])

    def read(self, path, offset, n):
        return super().read(path[:255], offset, n)

    def write(self, path, data, exclusive):
        super().write(path[:255], data, exclusive)


@mutant("test_a_name_is_kept_whole_or_refused")
class CutsLongNames(Plain):
    def allowed(self, path):
        return "/".join(name[:255] for name in path.split("/"))

    def write(self, path, data, exclusive):
        super().write(self.allowed(path), data, exclusive)


@mutant("test_a_final_slash_names_a_directory")
class KeepsTheFinalSlash(Plain):
    def translate_name(self, scheme, rest):
        return super().translate_name(scheme, rest) + "/" * rest.endswith("/")


@mutant("test_scan")
class TreeListsStaleSizes(Fast):
    def list_tree(self, path):
        for entry in super().list_tree(path):
            yield Entry(entry.name, entry.is_directory, entry.stat._replace(size=0))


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
        return super().list_dir(path, prefix)[:PAGE]


@mutant("test_more_than_a_page")
class RepeatsPageBoundary(Listing):
    def list_dir(self, path, prefix):
        found = super().list_dir(path, prefix)
        return found[:PAGE] + found[PAGE - 1 :] if len(found) > PAGE else found


@mutant("test_case GetChildren")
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


@mutant("test_exclusive_is_decided_at_close small")
class IgnoresExclusive(Plain):
    def write(self, path, data, exclusive):
        super().write(path, data, False)


@mutant("test_RoundTripWithAppendableFile")
class AppendOverwrites(Plain):
    def append(self, path, data):
        self.write(path, data, False)


@mutant("test_case DeleteFileFromDirectory")
class RemoveUnimplemented(Plain):
    def remove(self, path):
        raise UnimplementedError("not yet")


@mutant("test_any_sequence_of_calls")
class RemovesEmptiedParent(Plain):
    def remove(self, path):
        super().remove(path)
        with contextlib.suppress(OSError):
            self.remove_dir(posixpath.dirname(path))


@mutant("test_a_write_returns_the_new_stat small")
class ReturnsTheOldStat(Plain):
    def write(self, path, data, exclusive):
        old = None
        with contextlib.suppress(FileNotFoundError):
            old = self.stat(path)
        super().write(path, data, exclusive)
        return old and old._replace(size=len(data))


# Uploads in parts


@mutant("test_large_write")
class SortsPartsAsText(Staged):
    part_size = 5 << 20

    class upload(StagedUpload):
        def joined(self):
            return b"".join(self.parts[index] for index in sorted(self.parts, key=str))


@mutant("test_last_part one_byte")
class LosesTheLastPart(Staged):
    part_size = 64 << 20

    class upload(StagedUpload):
        def joined(self):
            *full, last = (self.parts[index] for index in sorted(self.parts))
            return b"".join(full) or last


@mutant("test_parts_in_any_order_and_twice")
class KeepsAPartTwice(Staged):
    class upload(StagedUpload):
        def put_part(self, index, data):
            super().put_part(index + 0.5 * (index in self.parts), data)


@mutant("test_exclusive_is_decided_at_close large")
class PartsIgnoreExclusive(Staged):
    class upload(StagedUpload):
        def commit(self, whole):
            self.mode = "w" if whole is None else self.mode
            return super().commit(whole)


@mutant("test_flush_shows_what_was_appended large")
class PartsReplaceInsteadOfAppending(Staged):
    class upload(StagedUpload):
        def commit(self, whole):
            self.mode = "w" if whole is None and self.mode == "a" else self.mode
            return super().commit(whole)


@mutant("test_no_part_is_left_over abort")
class AbortLeavesParts(Staged):
    class upload(StagedUpload):
        def abort(self):
            pass


@mutant("test_abort_after_a_part")
class PartsGoStraightToTheFile(Staged):
    class upload(StagedUpload):
        def put_part(self, index, data):
            super().put_part(index, data)
            self.fs.write(self.path, self.joined(), False)


@mutant("test_overwrite_is_atomic large")
class CommitDeletesFirst(Staged):
    class upload(StagedUpload):
        def commit(self, whole):
            self.fs.remove(self.path)
            time.sleep(0.05)
            return super().commit(whole)


@mutant("test_a_write_returns_the_new_stat large")
class CommitReturnsAPartsSize(Staged):
    class upload(StagedUpload):
        def commit(self, whole):
            return super().commit(whole)._replace(size=self.part_size(0))


# Fast paths


@mutant("test_same_as_the_fallback open_reader")
class ReaderReversesBytes(Optioned):
    """Its `read` is built on its Reader, so the two agree."""

    def open_reader(self, path, first, known):
        reader = super().open_reader(path, first, known)
        return BytesReader(reader.read(0, reader.stat.size)[::-1], reader.stat)


@mutant("test_abort_leaves_no_trace small")
class CommitsOnAbort(Fast):
    def open_upload(self, path, mode, base, size):
        upload = super().open_upload(path, mode, base, size)
        upload.abort = lambda: upload.commit(None)
        return upload


@mutant("test_nothing_shows_before_close small")
class TruncatesAtOpen(Fast):
    def open_upload(self, path, mode, base, size):
        if mode == "w":
            self.write(path, b"", False)
        return super().open_upload(path, mode, base, size)


@mutant("test_siblings_are_left_alone rename")
class RenameMovesSiblings(Flat):
    def rename(self, source, target):
        for key in [key for key in self.objects if key.startswith(source)]:
            self.objects[target + key.removeprefix(source)] = self.objects.pop(key)


@mutant("test_onto_itself rename")
class RenameIsCopyThenDelete(Plain):
    def rename(self, source, target):
        self.write(target, self.whole(source), False)
        self.remove(source)


@mutant("test_case CopyFileOverwrite")
class CopyKeepsOldTarget(Fast):
    def copy(self, source, target, stat, exclusive, progress):
        with contextlib.suppress(FileExistsError):
            self.write(target, self.whole(source), True)
        progress(stat.size)


@mutant("test_same_as_the_fallback list_tree")
class TreeStopsAtDepthTwo(Fast):
    def list_tree(self, path):
        return (entry for entry in super().list_tree(path) if entry.name.count("/") < 2)


@mutant("test_reader_whatever_the_hints stale")
class TrustsKnownVersion(Fast):
    def open_reader(self, path, first, known):
        reader = super().open_reader(path, first, known)
        reader.stat = known or reader.stat
        return reader


# Threads and processes. Each sleep stands for a round trip to the store.


@mutant("test_threads_share_a_handle cache_off")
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


@mutant("test_overwrite_is_atomic write")
class DeletesThenWrites(Plain):
    def write(self, path, data, exclusive):
        if not exclusive:
            with contextlib.suppress(FileNotFoundError):
                self.remove(path)
        time.sleep(0.02)
        super().write(path, data, exclusive)


@mutant("test_overwrite_is_atomic rename")
class RenameDeletesTheTargetFirst(Fast):
    def rename(self, source, target):
        self.remove(target)
        time.sleep(0.02)
        super().rename(source, target)


@mutant("test_another_process_is_seen")
class RemembersStats(Shared):
    """It forgets them at each change of its own, so one client sees nothing wrong."""

    def __init__(self):
        super().__init__()
        self.stats = {}

    def stat(self, path):
        return self.stats.get(path) or self.stats.setdefault(path, super().stat(path))

    def write(self, path, data, exclusive):
        super().write(path, data, exclusive)
        self.stats.clear()

    def remove(self, path):
        super().remove(path)
        self.stats.clear()


@mutant("test_both_sides_of_a_fork_read_at_once")
class SocketOfTheThreadCrossesAFork(Connected):
    def owner(self):
        return threading.get_ident()


@mutant("test_fork_during_reads")
class ConnectionDiesInChild(ReadOnly):
    connected_in = os.getpid()

    def read(self, path, offset, n):
        if os.getpid() != self.connected_in:
            raise OSError("the connection is another process's")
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


# Conditions


@mutant("test_if_version_on_a_whole_write")
class IgnoresIfVersion(Optioned):
    def write(self, path, data, exclusive, options=NO_OPTIONS):
        return super().write(path, data, exclusive, options._replace(if_version=None))


@mutant("test_if_version_on_an_append")
class AppendIgnoresIfVersion(Optioned):
    def append(self, path, data, options=NO_OPTIONS):
        return super().append(path, data, options._replace(if_version=None))


@mutant("test_if_version_replaces_only_that_version large")
class PartsIgnoreIfVersion(Objects):
    def complete_upload(self, key, upload, receipts, options):
        return super().complete_upload(key, upload, receipts, options._replace(if_version=None))


@mutant("test_if_version_is_decided_at_close remove small")
class IfVersionPassesWhereNothingIs(Objects):
    def check(self, key, options):
        with contextlib.suppress(FileNotFoundError):
            self.find(key)
            super().check(key, options)


class _ComparesThenWrites:
    def write(self, path, data, exclusive, options=NO_OPTIONS):
        if options.if_version and options.if_version != self.stat(path).version:
            raise AbortedError("it has changed")
        time.sleep(0.02)
        return super().write(path, data, exclusive, options._replace(if_version=None))


@mutant("test_if_version_has_one_winner small")
class ComparesThenWrites(_ComparesThenWrites, Optioned):
    pass


@mutant("test_a_counter_loses_no_update")
class LosesUpdates(_ComparesThenWrites, Optioned):
    pass


@mutant("test_if_version_on_a_whole_write")
class DeclinesAfterWriting(Optioned):
    def write(self, path, data, exclusive, options=NO_OPTIONS):
        stat = super().write(path, data, exclusive)
        if options.if_version:
            raise UnimplementedError("this server has no conditions")
        return stat


@mutant("test_no_overwrite_is_decided_by_the_store copy small")
class CopyIgnoresExclusive(Fast):
    def copy(self, source, target, stat, exclusive, progress):
        super().copy(source, target, stat, False, progress)


@mutant("test_no_overwrite_has_one_winner rename")
class RenameChecksThenMoves(Optioned):
    def rename(self, source, target, options=NO_OPTIONS):
        parent, name = posixpath.split(target)
        if options.exclusive and name in self.list_names(parent):
            raise FileExistsError(target)
        time.sleep(0.05)
        super().rename(source, target)


# Types and metadata


@mutant("test_stored_and_replaced content_type")
class DropsTheType(Optioned):
    def write(self, path, data, exclusive, options=NO_OPTIONS):
        return super().write(path, data, exclusive, options._replace(content_type=None))


@mutant("test_stored_and_replaced metadata")
class OverwriteKeepsMetadata(Optioned):
    def write(self, path, data, exclusive, options=NO_OPTIONS):
        return super().write(path, data, exclusive, options._replace(preserve=True))


@mutant("test_kept_by_copy_and_rename large")
class PartsDropMetadata(Objects):
    def create_upload(self, key, options, copies):
        return super().create_upload(key, options._replace(metadata=None), copies)


@mutant("test_kept_by_copy_and_rename small")
class CopyDropsMetadata(Objects):
    def copy_object(self, source, target, stat, options):
        self.put_object(target, io.BytesIO(self.find(source)[1]), NO_OPTIONS)


@mutant("test_a_copy_of_a_source_that_has_changed")
class CopyPartIgnoresTheVersion(Objects):
    def copy_part(self, key, upload, number, source, stat, span):
        return super().copy_part(key, upload, number, source, self.find(source)[0], span)


@mutant("test_kept_by_append small")
class AppendDropsMetadata(Optioned):
    def append(self, path, data, options=NO_OPTIONS):
        return super().append(path, data, options._replace(metadata={}))


@mutant("test_kept_by_an_update")
class IgnoresPreserve(Optioned):
    def write(self, path, data, exclusive, options=NO_OPTIONS):
        return super().write(path, data, exclusive, options._replace(preserve=None))


@mutant("test_a_copy_replaces_what_it_is_given")
class CopyIgnoresItsOptions(Optioned):
    def copy(self, source, target, stat, exclusive, progress, options=NO_OPTIONS):
        super().copy(source, target, stat, exclusive, progress)


# Old versions, and signed URLs


@mutant("test_old_versions_are_read small")
class ReadsTheNewestVersion(Objects):
    def get_object(self, key, offset, n, options):
        return super().get_object(key, offset, n, Options())


@mutant("test_an_unknown_version_is_not_the_newest")
class FallsBackToTheNewest(Objects):
    def find(self, key, version_id=None):
        with contextlib.suppress(FileNotFoundError):
            return super().find(key, version_id)
        return super().find(key)


@mutant("test_versions_are_listed_newest_first")
class ListsOldestFirst(Objects):
    def list_versions(self, path):
        return list(super().list_versions(path))[::-1]


@mutant("test_versions_are_listed_newest_first")
class ListsVersionsOfSiblings(Objects):
    def list_versions(self, path):
        for key in sorted(key for key in self.history if key.startswith(path[1:])):
            yield from super().list_versions(f"/{key}")


@mutant("test_a_deleted_file_keeps_its_versions")
class DeleteMarkerIsAnEmptyFile(Objects):
    def list_versions(self, path):
        return [stat._replace(version=stat.version_id) for stat in super().list_versions(path)]


@mutant("test_more_than_a_page_of_versions")
class ListsOnePageOfVersions(Objects):
    def list_object_versions(self, key, token):
        return super().list_object_versions(key, token)[0], None


@mutant("test_signed_get")
class SignsWithoutQuoting(Objects):
    def sign_url(self, key, seconds, method):
        url = super().sign_url(key, seconds, method)
        return url.replace(quote(key), quote(key, safe="/%?#"))


@mutant("test_signed_put")
class SignsOnlyForGet(Objects):
    def sign_url(self, key, seconds, method):
        return super().sign_url(key, seconds, "GET")


@mutant("test_a_url_for_get_cannot_write")
class SignsForAnyMethod(Objects):
    def signature(self, key, method):
        return super().signature(key, "any")


# What compression, local_path and aio rest on


@mutant("test_compressed_file_is_read")
class UnpacksGzip(ReadOnly):
    """As an HTTP client does, for `Content-Encoding: gzip`."""

    def load(self, files):
        whole = {name: gzip.decompress(files[name]) for name in files if "whole.gz" in name}
        super().load(files | whole)


@mutant("test_local_path_is_read")
class ClaimsToBeOnThisMachine(Listing):
    def os_path(self, path):
        return path


@mutant("test_local_path_in_a_disk_cache_is_fresh")
class CachedOnDiskByAConstantVersion(Plain):
    def store_id(self, path):
        return "one store"

    def stat(self, path):
        return super().stat(path)._replace(version="1")


@mutant("test_aio_reads")
class WorksOnlyInItsFirstThread(ReadOnly):
    """As a sqlite3 connection does."""

    def stat(self, path):
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("the connection belongs to another thread")
        return super().stat(path)
