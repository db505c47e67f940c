"""The conformance suite's plugin: the backends that cannot be reached by a URL alone."""

import io
import os
import sys
import tarfile
import time
import zipfile

import fsspec

import tfio_fs
from tfio_fs.testing import layouts, register_hooks


def load_zip(files):
    with zipfile.ZipFile("files.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(f"top/{name}", data)
    return "zipped://top"


def load_tar(files):
    with tarfile.open("files.tar", "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"top/{name}")
            member.size, member.mtime = len(data), int(time.time())
            archive.addfile(member, io.BytesIO(data))
    return "tarred://top"


def zipped():
    return tfio_fs.FsspecFileSystem("zip", fo="files.zip")


def tarred():
    return tfio_fs.FsspecFileSystem(fsspec.filesystem("tar", fo="files.tar"))


def s3fs():
    return tfio_fs.FsspecFileSystem(fsspec.filesystem("s3"))


def folder():
    return tfio_fs.FsspecFileSystem("dir", path=os.getcwd(), target_protocol="file")


def prefix():
    """A flat store of which nothing is known but fsspec's calls."""
    return tfio_fs.FsspecFileSystem("dir", path=os.environ["BUCKET"], target_protocol="s3")


if "--scheme=az" in sys.argv:  # Azure makes a slash of a backslash, so such names are refused
    layouts.ODD_NAMES.remove("a\\b")
    for layout in (layouts.ODD_FILES, layouts.ODD_DIRECTORIES):
        del layout[next(name for name in layout if "\\" in name)]

for factory in (zipped, tarred, s3fs, folder, prefix):
    tfio_fs.register_scheme(factory.__name__, factory)
register_hooks("zipped", load=load_zip)
register_hooks("tarred", load=load_tar)
