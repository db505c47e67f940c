"""The 104 cases of TensorFlow's modular filesystem test, under their names there.

Unlike there, contents are compared, an overwrite has a target, and the whole directory is checked
afterwards, so a failed call has to leave it as it was.
"""

from typing import NamedTuple

import pytest

from tfio_fs.errors import Code
from tfio_fs.testing import layouts
from tfio_fs.testing.checks import do, expect
from tfio_fs.testing.sites import kind

OK, NF, FP = Code.OK, Code.NOT_FOUND, Code.FAILED_PRECONDITION
AE, IA = Code.ALREADY_EXISTS, Code.INVALID_ARGUMENT

# For each operation: the groups that it needs, and its rule.
OPERATIONS = {
    "write": ("write", "Mode w makes a file, in a directory that exists and not in place of one."),
    "append": ("write append", "Mode a adds to a file or makes one, in a directory that exists."),
    "open": ("", "Only a file opens for reading."),
    "map": ("", "A memory region holds the bytes of a file that is not empty."),
    "mkdir": ("write directories", "mkdir makes one new directory, in a directory that exists."),
    "makedirs": (
        "write directories",
        "makedirs makes all that is missing, unless a file is there.",
    ),
    "remove": ("write", "remove deletes one file and nothing else."),
    "rmdir": ("write directories", "rmdir deletes one empty directory and nothing else."),
    "rmtree": ("write list", "rmtree deletes a file or a tree, and counts what it could not."),
    "rename": ("write", "rename moves a file to a new name or over a file, or changes nothing."),
    "copy": ("write", "copy copies a file to a new name or over a file, or changes nothing."),
    "exists": ("", "exists is true of files and directories; for the rest, stat says why not."),
    "stat": ("", "stat gives a file's size, tells a directory, or says why there is neither."),
    "isdir": ("", "isdir is true only of a directory; where nothing is, stat says why not."),
    "getsize": ("", "getsize gives the length of a file, and only of a file."),
    "listdir": ("list", "listdir gives the bare names in a directory, and only in a directory."),
    "glob": ("list", "glob gives the full URIs that match; no match is no error."),
}
UNCHECKED = " With implicit_parents no parent is checked, nor the target of mode w: this succeeds."


class Case(NamedTuple):
    name: str
    given: str
    call: str
    expected: object
    #: The directory afterwards, if it changes.
    after: str | None = None
    #: What the call makes instead of failing, on a filesystem with implicit_parents.
    implicit: str | None = None

    @property
    def rule(self):
        return OPERATIONS[self.call.split()[0]][1] + (UNCHECKED if self.implicit else "")


F, FG, DEEP = "F=asdf", "F=asdf G=qwerty", "a/b/c/d/e/"
CASES = [
    Case("CreateFile", "", "write x", OK, "x=new"),
    Case("CreateFileNonExisting", "", "write x/y", NF, implicit="x/y=new"),
    Case("CreateFileExistingDir", "d/", "write d", FP, implicit="d=new"),
    Case("CreateFilePathIsInvalid", "f", "write f/x", FP, implicit="f f/x=new"),
    Case("AppendFile", "", "append x", OK, "x=new"),
    Case("AppendFileNonExisting", "", "append x/y", NF, implicit="x/y=new"),
    Case("AppendFileExistingDir", "d/", "append d", FP),
    Case("AppendFilePathIsInvalid", "f", "append f/x", FP, implicit="f f/x=new"),
    Case("CreateThenAppendFile", "f", "append f", OK, "f=new"),
    Case("ReadFile", "", "open x", NF),
    Case("ReadFileNonExisting", "", "open x/y", NF),
    Case("ReadFileExistingDir", "d/", "open d", FP),
    Case("ReadFilePathIsInvalid", "f", "open f/x", FP),
    Case("CreateThenReadFile", "f", "open f", 0),
    Case("CreateMemoryRegion", "", "map x", NF),
    Case("CreateMemoryRegionNonExisting", "", "map x/y", NF),
    Case("CreateMemoryRegionExistingDir", "d/", "map d", FP),
    Case("CreateMemoryRegionFromEmptyFile", "f", "map f", IA),
    Case("CreateMemoryRegionFromFile", F, "map F", b"asdf"),
    Case("CreateMemoryRegionFromFilePathIsInvalid", "f", "map f/x", FP),
    Case("CreateDir", "", "mkdir x", OK, "x/"),
    Case("CreateDirNoParent", "", "mkdir x/y", NF, implicit="x/y/"),
    Case("CreateDirWhichIsFile", "f", "mkdir f", AE),
    Case("CreateDirTwice", "d/", "mkdir d", AE),
    Case("CreateDirPathIsInvalid", "f", "mkdir f/x", FP),
    Case("RecursivelyCreateDir", "", "makedirs a/b/c/d/e", OK, DEEP),
    Case("RecursivelyCreateDirInATree", DEEP, "makedirs a/b/c/d/x/y", OK, f"{DEEP} a/b/c/d/x/y/"),
    Case("RecursivelyCreateDirWhichIsFile", "f", "makedirs f", FP),
    Case("RecursivelyCreateDirTwice", DEEP, "makedirs a/b/c/d/e", OK),
    Case("RecursivelyCreateDirPathIsInvalid", "f", "makedirs f/x", FP),
    Case("RecursivelyCreateDirFromNestedDir", "a/b/", "makedirs a/b/c/d/e", OK, DEEP),
    Case("RecursivelyCreateDirFromNestedFile", "a/b/f", "makedirs a/b/f/x", FP),
    Case("DeleteFile", "f", "remove f", OK, ""),
    Case("DeleteFileFromDirectory", "d/f", "remove d/f", OK, "d/"),
    Case("DeleteFileDoesNotExist", "", "remove x", NF),
    Case("DeleteFileWhichIsDirectory", "d/", "remove d", FP),
    Case("DeleteFilePathIsInvalid", "f", "remove f/x", FP),
    Case("DeleteDirectory", "d/", "rmdir d", OK, ""),
    Case("DeleteDirectoryFromDirectory", "d/e/", "rmdir d/e", OK, "d/"),
    Case("DeleteDirectoryDoesNotExist", "", "rmdir x", NF),
    Case("DeleteDirectoryNotEmpty", "d/f", "rmdir d", FP),
    Case("DeleteDirectoryWhichIsFile", "f", "rmdir f", FP),
    Case("DeleteDirectoryPathIsInvalid", "f", "rmdir f/x", FP),
    Case("DeleteRecursivelyEmpty", "d/", "rmtree d", OK, ""),
    Case("DeleteRecursivelyNotEmpty", "d/a/ d/b/ d/f", "rmtree d", OK, ""),
    Case("DeleteRecursivelyDoesNotExist", "", "rmtree x", NF),
    Case("DeleteRecursivelyAFile", "f", "rmtree f", OK, ""),
    Case("DeleteRecursivelyPathIsInvalid", "f", "rmtree f/x", FP),
    Case("DeleteRecursivelyANestedDir", DEEP, "rmtree a/b/c", OK, "a/b/"),
    Case("DeleteRecursivelyANestedFile", "a/b/f", "rmtree a/b/f", OK, "a/b/"),
    Case("RenameFile", "f", "rename f x", OK, "x"),
    Case("RenameFileOverwrite", FG, "rename F G", OK, "G=asdf"),
    Case("RenameFileSourceNotFound", "", "rename x y", NF),
    Case("RenameFileDestinationParentNotFound", F, "rename F x/y", NF, implicit="x/y=asdf"),
    Case("RenameFileSourceIsDirectory", "d/", "rename d x", FP),
    Case("RenameFileTargetIsDirectory", "f d/", "rename f d", FP),
    Case("RenameFileSourcePathIsInvalid", "f", "rename f/x y", FP),
    Case("RenameFileTargetPathIsInvalid", F, "rename F F/x", FP, implicit="F/x=asdf"),
    Case("RenameFileCompareContents", F, "rename F x", OK, "x=asdf"),
    Case("CopyFile", "f", "copy f x", OK, "f x"),
    Case("CopyFileOverwrite", FG, "copy F G", OK, "F=asdf G=asdf"),
    Case("CopyFileSourceNotFound", "", "copy x y", NF),
    Case("CopyFileSourceIsDirectory", "d/", "copy d x", FP),
    Case("CopyFileTargetIsDirectory", "f d/", "copy f d", FP),
    Case("CopyFileSourcePathIsInvalid", "f", "copy f/x y", FP),
    Case("CopyFileTargetPathIsInvalid", F, "copy F F/x", FP, implicit="F=asdf F/x=asdf"),
    Case("CopyFileCompareContents", F, "copy F x", OK, "F=asdf x=asdf"),
    Case("FileExists", "f", "exists f", True),
    Case("FileExistsButIsDirectory", "d/", "exists d", True),
    Case("FileExistsNotFound", "", "exists x", NF),
    Case("FileExistsPathIsInvalid", "f", "exists f/x", FP),
    Case("StatEmptyFile", "f", "stat f", "a file of 0 bytes"),
    Case("StatNonEmptyFile", F, "stat F", "a file of 4 bytes"),
    Case("StatDirectory", "d/", "stat d", "a directory"),
    Case("StatNotFound", "", "stat x", NF),
    Case("StatPathIsInvalid", "f", "stat f/x", FP),
    Case("IsDirectory", "d/", "isdir d", True),
    Case("IsDirectoryFile", "f", "isdir f", False),
    Case("IsDirectoryNotFound", "", "isdir x", NF),
    Case("IsDirectoryPathIsInvalid", "f", "isdir f/x", FP),
    Case("GetFileSizeEmptyFile", "f", "getsize f", 0),
    Case("GetFileSizeNonEmptyFile", F, "getsize F", 4),
    Case("GetFileSizeDirectory", "d/", "getsize d", FP),
    Case("GetFileSizeNotFound", "", "getsize x", NF),
    Case("GetFileSizePathIsInvalid", "f", "getsize f/x", FP),
    Case("GetChildren", "d/f d/g d/a/ d/b/", "listdir d", ["a", "b", "f", "g"]),
    Case("GetChildrenEmpty", "d/", "listdir d", []),
    Case("GetChildrenOfFile", "f", "listdir f", FP),
    Case("GetChildrenPathNotFound", "", "listdir x", NF),
    Case("GetChildrenPathIsInvalid", "f", "listdir f/x", FP),
    Case("GetMatchingPaths", "a1 a2 s t", "glob a*", ["a1", "a2"]),
    Case("GetMatchingPathsEmptyFileSystem", "", "glob a*", []),
    Case("GetMatchingPathsEmptyPattern", "a1 a2 s t", "glob", [""]),
    Case("GetMatchingPathsLiteralMatch", "a1 a2 s t", "glob a1", ["a1"]),
    Case("GetMatchingPathsNoMatch", "a1 a2 s t", "glob x?y*", []),
]


def check_call(site, operation, uris, expected):
    env = site.env
    match operation:
        case "write" | "append":
            expect(expected, site.write, *uris, operation[0] + "b", b"new")
        case "open":
            expect(expected, env.open_random_access, *uris, view=lambda file: file.size)
        case "map":
            expect(expected, env.open_memory_region, *uris, view=bytes)
        case "stat":
            expect(expected, env.stat, *uris, view=kind)
        case "glob":
            expect([site.uri(name) for name in expected], env.glob, *uris)
        case "exists" | "isdir" if isinstance(expected, Code):
            expect(False, getattr(env, operation), *uris)
            expect(expected, env.stat, *uris)
        case "rmtree" if expected is not OK:
            error = expect(expected, env.rmtree, *uris)
            expect((0, 1), count_undeleted, error)
        case _:
            expect(expected, getattr(env, operation), *uris)


def count_undeleted(error):
    return len(error.undeleted_files), len(error.undeleted_dirs)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(site, case):
    operation, *names = case.call.split()
    site.needs(*OPERATIONS[operation][0].split())
    if case.name == "GetChildrenEmpty":
        site.needs("write", "directories")
    site.given(case.given)
    uris = [site.uri(name) for name in names or [""]]
    if not (case.implicit and site.fs.implicit_parents):
        check_call(site, operation, uris, case.expected)
        site.holds(case.given if case.after is None else case.after)
        return
    # A name may now be both a file and a directory, and stores differ in how they list that.
    check_call(site, operation, uris, OK)
    for name, data in layouts.parse(case.implicit).items():
        if name.endswith("/"):
            expect(True, site.env.isdir, site.uri(name))
        else:
            expect(data, site.env.read_bytes, site.uri(name))
    if operation == "rename":
        expect(FP if uris[1].startswith(f"{uris[0]}/") else NF, site.env.read_bytes, uris[0])


def test_TranslateName(site):
    """A URI stands for a clean path, which is absolute unless it was a bare relative one."""
    site.given("")
    base, translate = site.path(), site.env.translate_name
    messy = "a/b/../c/./d/.//.///e"
    for name, clean in {"f": "f", "d/f": "d/f", "./f": "f", messy: "a/c/d/e"}.items():
        expect(f"{base}/{clean}", translate, f"{site.root}/{name}")
    if site.scheme:
        expected = {f"{site.scheme}:{'/' * n}": "/" for n in (2, 3, 4)}
    else:
        expected = {"": "", "/": "/", "//": "/", "a": "a", "a/..": "."}
    for uri, path in expected.items():
        expect(path, translate, uri)


def test_FilesExist(site):
    """Each of several files is found."""
    site.given("f g")
    uris = [site.uri("f"), site.uri("g")]
    for uri in uris:
        expect(True, site.env.exists, uri)
    expect([b"", b""], site.env.read_many, uris, view=list)


def test_FilesExistAllFailureModes(site):
    """Each of several paths has its own status."""
    site.given("d/ f")
    for name, status in {"d": OK, "f": OK, "f/x": FP, "x": NF}.items():
        expect(status is OK, site.env.exists, site.uri(name))
        expect(status, site.env.stat, site.uri(name))


def test_FilesExistsNoFiles(site):
    """A call on many files takes none as well."""
    expect([], site.env.read_many, [], view=list)


def test_AppendAndTell(site):
    """A writer's position is the number of bytes written."""
    site.needs("write")
    site.given("")
    with do(site.env.open, site.uri("x"), "wb") as file:
        expect(0, file.tell)
        expect(4, file.write, b"asdf")
        expect(4, file.tell)
        do(file.close)
    site.holds("x=asdf")


def test_Close(site):
    """Closing a writer makes the file, even an empty one."""
    site.needs("write")
    site.given("")
    do(do(site.env.open, site.uri("x"), "wb").close)
    site.holds("x")


def test_RoundTrip(site):
    """A read gives the bytes that were stored."""
    site.given(F)
    expect(b"asdf", site.read, site.uri("F"), 0, 4)


def test_RoundTripWithAppendableFile(site):
    """Appended bytes follow the old ones."""
    site.needs("write", "append")
    site.given(F)
    do(site.write, site.uri("F"), "ab", b"qwer")
    expect(b"asdfqwer", site.read, site.uri("F"), 0, 8)
    expect(b"qwer", site.read, site.uri("F"), 4, 4)


def test_ReadOutOfRange(site):
    """A read past the end is OUT_OF_RANGE, and carries the bytes before the end."""
    site.given(F)
    error = expect(Code.OUT_OF_RANGE, site.read, site.uri("F"), 0, 5)
    expect(b"asdf", getattr, error, "partial")
