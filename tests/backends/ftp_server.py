"""pyftpdlib's server: PORT FOLDER [plain]. A plain one has no MLST, MLSD or SITE CHMOD.

It denies whatever is below a folder named `locked`, and new names in one named `fixed`. It has no
room for more than a MiB in a file below `full`. It lists a folder named `dos` as Windows would.
"""

import errno
import io
import logging
import os
import sys

from loopback import PASSWORD, USER
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

port, root, *habits = sys.argv[1:]


class Rights(DummyAuthorizer):
    def has_perm(self, username, perm, path=None):
        is_new = "/fixed/" in path and not os.path.exists(path)
        return "/locked/" not in path and not (is_new and perm in "wm")


class Small(io.FileIO):
    def write(self, data):
        if self.tell() + len(data) > 1 << 20:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data)


class Files(AbstractedFS):
    def format_list(self, folder, names, ignore_err=True):
        if folder.endswith("/dos"):
            return (f"01-02-26  03:04PM  0 {name}\r\n".encode() for name in names)
        return super().format_list(folder, names, ignore_err)

    def open(self, filename, mode):
        return Small(filename, mode) if "/full/" in filename else super().open(filename, mode)


class Handler(FTPHandler):
    authorizer, abstracted_fs, auth_failed_timeout = Rights(), Files, 0
    lacking = ("MLST", "MLSD", "SITE CHMOD") if habits else ()


Handler.proto_cmds = {k: v for k, v in FTPHandler.proto_cmds.items() if k not in Handler.lacking}
Handler.authorizer.add_user(USER, PASSWORD, root, "elradfmwMT")
logging.basicConfig(level=logging.WARNING)
FTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
