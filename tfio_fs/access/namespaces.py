"""The checks behind the status codes, once for each way of keeping names.

In a hierarchy, directories exist and a file needs its parent. In a flat store there are only keys:
a directory is a prefix, a write needs no parent, and each look is a round trip, so looks are made
together and only the direct parent is asked about.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeAlias

from tfio_fs import errors
from tfio_fs.errors import ABSENT, OpError
from tfio_fs.filesystem import DIRECTORY, FileStat, FileSystem
from tfio_fs.logic import uri as uris
from tfio_fs.objectstore import ObjectStore, first_found, result_or_denial

if TYPE_CHECKING:
    from tfio_fs.access.location import Location


def _below_file() -> OpError:
    return errors.NotDirectoryError("a parent is a file")


class _Names:
    """What both kinds share. Immutable. Each `find` gives None where `stat` would raise."""

    def __init__(self, fs: FileSystem) -> None:
        self._buckets, self._literal = fs.buckets, fs.literal_names

    def is_root(self, path: str) -> bool:
        if self._buckets and path.startswith("/arn:"):
            return not uris.split_bucket(path)[1]
        return path == "/" or (self._buckets and path.count("/") == 1)

    def resolve(self, location: Location) -> Location:
        """`d//x` is that exact name if it exists, and otherwise `d/x`."""
        if not self._literal:
            return location
        spelled = "/" + uris.split(location.uri)[1].lstrip("/").removesuffix("/")
        if spelled == location.path:
            return location
        # Without the right to list, S3 says "denied" for "missing". Only `..` could make the clean
        # name a file with other rights. An invalid name is one that this server cannot hold.
        denied = () if ".." in spelled.split("/") else (errors.PermissionDeniedError,)
        with errors.ignoring(errors.InvalidArgumentError, *denied):
            if location.at(spelled).stat_or_none("stat"):
                return location.at(spelled)
        return location

    def find(self, location: Location, file_likely: bool) -> FileStat | None:
        with errors.ignoring(*ABSENT):
            return location.store.fs.stat(location.path)
        return None

    def find_file(self, location: Location) -> FileStat | None:
        found = self.find(location, file_likely=True)
        return found if found and not found.is_directory else None

    def find_directory(self, location: Location) -> FileStat | None:
        found = self.find(location, file_likely=True)
        return found if found and found.is_directory else None


class Hierarchy(_Names):
    #: A directory has to be made before anything is put in it, and outlasts what it held.
    needs_directories = True

    def ignoring_denial(self) -> AbstractContextManager[Any]:
        """Around a check that is skipped where the user may write but not look: here, never."""
        return errors.ignoring()

    def stat(self, location: Location, file_likely: bool) -> FileStat:
        try:
            return location.store.fs.stat(location.path)
        except FileNotFoundError as error:
            errors.raise_interruption(error)
            if self._is_below_file(location):
                raise _below_file() from error
            raise

    def why_no_file(self, location: Location) -> OpError | None:
        """A more precise error than "not found", if there is one."""
        found = self.find(location, file_likely=False)
        if found and found.is_directory:
            return errors.IsDirectoryError("is a directory")
        if not found and location.store.fs.is_link(location.path):
            return errors.NotFoundError("is a link that leads nowhere")
        return _below_file() if self._is_below_file(location) else None

    def check_directory(self, location: Location) -> None:
        if not self.stat(location, file_likely=False).is_directory:
            raise errors.NotDirectoryError("not a directory")

    def check_parent(self, location: Location) -> None:
        if parent := location.parent():
            self.check_directory(parent)

    def check_write(self, location: Location) -> None:
        location.check_target("write")

    def check_copy_target(self, location: Location) -> None:
        location.check_target("copy")

    def check_new_directory(self, location: Location) -> None:
        if self.find(location, file_likely=False):
            raise errors.AlreadyExistsError("already exists")
        self.check_parent(location)

    def missing_directories(self, location: Location) -> list[Location]:
        """The directories to make for `location` to exist, outermost first."""
        missing: list[Location] = []
        current: Location | None = location
        while current and not (missing and current.is_root):
            if found := self.find(current, file_likely=False):
                if not found.is_directory:
                    raise _below_file() if missing else errors.NotDirectoryError("is a file")
                break
            missing.append(current)
            current = current.parent()
        return missing[::-1]

    def _is_below_file(self, location: Location) -> bool:
        ancestor = location.parent()
        with errors.ignoring(*errors.FAILURES):
            while ancestor and not ancestor.is_root:
                if found := self.find(ancestor, file_likely=False):
                    return not found.is_directory
                ancestor = ancestor.parent()
        return False


class Flat(_Names):
    needs_directories = False

    def __init__(self, fs: FileSystem) -> None:
        super().__init__(fs)
        self._has_objects = isinstance(fs, ObjectStore)

    def ignoring_denial(self) -> AbstractContextManager[Any]:
        return errors.ignoring(errors.PermissionDeniedError)

    def find(self, location: Location, file_likely: bool) -> FileStat | None:
        if file_likely or not self._has_objects:
            return super().find(location, file_likely)
        return first_found(self._at_once(location, self.find_file, self.find_directory))

    def stat(self, location: Location, file_likely: bool) -> FileStat:
        others = (self.find_directory, self._parent_is_file)
        if file_likely:
            file = result_or_denial(lambda: self.find_file(location))
            if isinstance(file, FileStat):
                return file
            directory, below_file = self._at_once(location, *others)
        else:
            file, directory, below_file = self._at_once(location, self.find_file, *others)
        if found := first_found([file, directory]):
            return found
        raise _below_file() if below_file else errors.NotFoundError("no such file or directory")

    def why_no_file(self, location: Location) -> OpError | None:
        if isinstance(location.uri, uris.Terse):
            return None
        has_keys, below_file = self._at_once(location, self._has_keys, self._parent_is_file)
        if has_keys is True:
            return errors.IsDirectoryError("is a directory")
        return _below_file() if below_file else None

    def check_directory(self, location: Location) -> None:
        """A name can be a file's and a directory's at once."""
        directory, file, below_file = self._at_once(
            location, self.find_directory, self.find_file, self._parent_is_file
        )
        if not isinstance(directory, FileStat):
            if first_found([file, directory]) or below_file:
                raise errors.NotDirectoryError("not a directory")
            raise errors.NotFoundError("no such file or directory")

    def check_parent(self, location: Location) -> None:
        """Parents are implicit."""

    def check_write(self, location: Location) -> None:
        """A plain write is one request."""

    def check_copy_target(self, location: Location) -> None:
        if result_or_denial(lambda: self._has_keys(location)) is True:
            location.check_target("copy")  # it may be a file as well

    def check_new_directory(self, location: Location) -> None:
        *seen, below_file = self._at_once(
            location, self.find_file, self.find_directory, self._parent_is_file
        )
        if any(isinstance(found, FileStat) for found in seen):
            raise errors.AlreadyExistsError("already exists")
        if below_file:
            raise _below_file()

    def missing_directories(self, location: Location) -> list[Location]:
        chain = [location]
        while (parent := chain[-1].parent()) and not parent.is_root:
            chain.append(parent)
        looks = (self.find_file, self._has_keys)
        seen = location.store.map(lambda each: self._at_once(each, *looks), chain)
        missing: list[Location] = []
        for directory, (file, has_keys) in zip(chain, list(seen), strict=True):
            if isinstance(file, FileStat):
                raise _below_file() if missing else errors.NotDirectoryError("is a file")
            if has_keys is True:
                break
            if has_keys is not False:  # the user may not look here, so rights may begin deeper
                return missing[::-1] or ([] if location.is_root else [location])
            missing.append(directory)
        return missing[::-1]

    def find_file(self, location: Location) -> FileStat | None:
        fs: Any = location.store.fs
        return fs.find_file(location.path) if self._has_objects else super().find_file(location)

    def find_directory(self, location: Location) -> FileStat | None:
        if not self._has_objects:
            return super().find_directory(location)
        if isinstance(location.uri, uris.Terse):
            return DIRECTORY if self._has_keys(location) else None
        fs: Any = location.store.fs
        return DIRECTORY if fs.find_directory(location.path) else None

    def _has_keys(self, location: Location) -> bool:
        fs: Any = location.store.fs
        return bool(
            fs.has_keys(location.path) if self._has_objects else self.find_directory(location)
        )

    def _parent_is_file(self, location: Location) -> bool:
        parent = None if isinstance(location.uri, uris.Terse) else location.parent()
        with errors.ignoring(*errors.FAILURES):
            return bool(parent and not parent.is_root and self.find_file(parent))
        return False

    @staticmethod
    def _at_once(location: Location, *looks: Callable[[Location], Any]) -> list[Any]:
        """Each look's result, or its PermissionDeniedError. So compare with `is True`."""
        return list(
            location.store.map(lambda look: result_or_denial(lambda: look(location)), looks)
        )


Namespace: TypeAlias = Hierarchy | Flat


def namespace_of(fs: FileSystem) -> Namespace:
    return Flat(fs) if fs.implicit_parents else Hierarchy(fs)
