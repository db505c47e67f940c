"""asyncssh's SFTP server: PORT FOLDER [plain]. A plain one has no rename that replaces.

It denies whatever is below a folder named `locked`, and new names in one named `fixed`. It has no
room for more than a MiB in a file below `full`.
"""

import asyncio
import os
import sys

import asyncssh
from loopback import PASSWORD, USER

port, root, *habits = sys.argv[1:]


class Login(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == (USER, PASSWORD)


class Files(asyncssh.SFTPServer):
    def __init__(self, channel):
        super().__init__(channel, chroot=root.encode())

    def map_path(self, path):
        if b"/locked/" in path:
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        return super().map_path(path)

    def open(self, path, pflags, attrs):
        if b"/fixed/" in path and not os.path.exists(self.map_path(path)):
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        return super().open(path, pflags, attrs)

    def write(self, file, offset, data):
        if b"/full/" in file.name and offset == 1 << 20:
            raise asyncssh.SFTPFailure("No space left")
        return super().write(file, offset, data)

    def posix_rename(self, old, new):
        if habits:
            raise asyncssh.SFTPOpUnsupported("Unsupported request")
        return super().posix_rename(old, new)


async def main():
    keys = [asyncssh.generate_private_key("ssh-ed25519")]
    await asyncssh.listen(
        "127.0.0.1", int(port), server_factory=Login, server_host_keys=keys, sftp_factory=Files
    )
    await asyncio.Future()


asyncio.run(main())
