"""More correct filesystems, for `--plugin=support.shapes`: the bases that sound.py lacks."""

import atexit
import functools
import hashlib
import hmac
import io
import itertools
import os
import pickle
import shutil
import socket
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import tfio_fs
from support.sound import Plain, ReadOnly, Upload, register
from tfio_fs import (
    AbortedError,
    Download,
    FileStat,
    LocalFileSystem,
    MemoryFileSystem,
    ObjectStore,
    Options,
    Page,
    fork_safe_lock,
)

PAGE = 5
NO_OPTIONS = Options()
lock = fork_safe_lock()


@register
class Optioned(MemoryFileSystem):
    """Takes every option but version_id."""


@register
class Paged(Plain):
    """Asks its store for each page of a listing."""

    def list_dir(self, path, prefix):
        for start in itertools.count(0, PAGE):
            yield from (page := Plain.list_dir(self, path, prefix)[start : start + PAGE])
            if len(page) < PAGE:
                return


class StagedUpload(Upload):
    def part_size(self, index):
        return self.fs.part_size

    def put_part(self, index, data):
        super().put_part(index, data)
        self.fs.staged[self] = self.path

    def commit(self, whole):
        stat = super().commit(whole)
        StagedUpload.abort(self)
        return stat

    def abort(self):
        super().abort()
        self.fs.staged.pop(self, None)


@register
class Staged(Plain):
    """Keeps the parts of an upload in its store."""

    part_size, upload = 1 << 20, StagedUpload

    def __init__(self):
        super().__init__()
        self.staged = {}

    def open_upload(self, path, mode, base, size):
        return self.upload(self, path, mode)

    def leftovers(self, path):
        return [each for each in list(self.staged.values()) if each == path]


@register
class Sparse(ReadOnly):
    """Can hold a huge file, if it is all zeros but for its end."""

    def __init__(self):
        super().__init__()
        self.holes = {}

    def sparse(self, path, offset, data):
        self.holes[path] = offset
        self.store.write(path, data, False)

    def stat(self, path):
        found = super().stat(path)
        return found._replace(size=found.size + self.holes.get(path, 0))

    def read(self, path, offset, n):
        offset -= self.holes.get(path, 0)
        zeros = min(n, max(0, -offset))
        return bytes(zeros) + super().read(path, max(0, offset), n - zeros)


class _Folder:
    """The local disk below a temporary folder."""

    def __init__(self):
        self.top = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, self.top)

    def __getattr__(self, method):
        if method.startswith("_"):  # as pickle asks
            raise AttributeError(method)
        return lambda path, *args: getattr(LocalFileSystem(), method)(self.top + path, *args)


@register
class Shared(Plain):
    """Its store is one that every process sees."""

    def __init__(self):
        super().__init__()
        self.store.server = _Folder()


@register
class Connected(ReadOnly):
    """Reads over a socket, of which each thread of each process has its own."""

    def owner(self):
        return os.getpid(), threading.get_ident()

    def read(self, path, offset, n):
        if (key := (id(self), self.owner())) not in _connections:
            _connections[key], theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            threading.Thread(target=self.serve, args=[theirs], daemon=True).start()
        data = b""
        for start in range(offset, offset + n, 50_000):
            _connections[key].send(pickle.dumps((path, start, min(50_000, offset + n - start))))
            time.sleep(os.urandom(1)[0] / 100_000)  # a round trip of up to 2.5 ms
            if isinstance(reply := pickle.loads(_connections[key].recv(60_000)), OSError):
                raise reply
            data += reply
        return data

    def serve(self, connection):
        while request := connection.recv(60_000):
            try:
                reply = super().read(*pickle.loads(request))
            except OSError as error:
                reply = error
            connection.send(pickle.dumps(reply))


_connections = {}


@register
class Objects(ObjectStore):
    """A driver with old versions, signed URLs, copies and uploads in parts."""

    def __init__(self):
        #: For each key, its (stat, bytes), oldest first. A delete marker has no version.
        self.history, self.uploads = {}, {}

    def __reduce__(self):
        return _served, (type(self).__name__,)

    def find(self, key, version_id=None):
        for stat, data in reversed(self.history.get(key, ())):
            if version_id in (None, stat.version_id):
                if stat.version:
                    return stat, data
                break
        raise FileNotFoundError(key)

    def head_object(self, key, options):
        return self.find(key, options.version_id)[0]

    def get_object(self, key, offset, n, options):
        stat, data = self.find(key, options.version_id)
        if offset >= stat.size:
            raise EOFError
        body = data[offset : offset + n]
        return Download(stat, offset, offset + len(body), io.BytesIO(body))

    def list_objects(self, prefix, shallow, token, limit):
        found = {}
        with lock:
            newest = [(k, old[-1][0]) for k, old in self.history.items() if k.startswith(prefix)]
        for key, stat in (item for item in newest if item[1].version):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            found.update({prefix + name + slash: None} if shallow and slash else {key: stat})
        page = sorted(key for key in found if key > (token or ""))[:PAGE]
        objects = [(key, found[key]) for key in page if found[key]]
        prefixes = [key for key in page if not found[key]]
        return Page(objects, prefixes, page[-1] if len(page) == PAGE else None)

    def check(self, key, options):
        version = self.history[key][-1][0].version if key in self.history else None
        if (options.exclusive and version) or options.if_version not in (None, version):
            raise AbortedError("the condition does not hold")

    def put_object(self, key, data, options):
        content, name = data.read(), os.urandom(8).hex()
        about = (options.content_type, options.metadata or {})
        stat = FileStat(len(content), time.time_ns(), False, name, *about, name)
        with lock:
            self.check(key, options)
            self.history.setdefault(key, []).append((stat, content))
        return stat

    def delete_object(self, key):
        with lock:
            if old := self.history.get(key):
                # As a lifecycle rule would, so that a run does not fill the memory.
                old[:] = [item for item in old if item[0].size < 1 << 20]
                old.append((FileStat(version_id=os.urandom(8).hex()), b""))

    def copy_object(self, source, target, stat, options):
        stat, data = self.find(source)
        about = Options(content_type=stat.content_type, metadata=stat.metadata)
        self.put_object(target, io.BytesIO(data), about)

    def list_object_versions(self, key, token):
        start, found = token or 0, [stat for stat, _ in reversed(self.history.get(key, ()))]
        return found[start : start + PAGE], start + PAGE if start + PAGE < len(found) else None

    def part_limits(self, key):
        return super().part_limits(key)._replace(smallest=1 << 20, fixed=1 << 20)

    def create_upload(self, key, options, copies):
        self.uploads[upload := os.urandom(8)] = (key, options, {})
        return upload

    def parts(self, upload):
        if upload not in self.uploads:
            raise FileNotFoundError("no such upload")
        return self.uploads[upload][2]

    def upload_part(self, key, upload, number, data):
        self.parts(upload)[number] = data.read()
        return number

    def copy_part(self, key, upload, number, source, stat, span):
        now, data = self.find(source)
        if now.version != stat.version:
            raise AbortedError("the source has changed")
        return self.upload_part(key, upload, number, io.BytesIO(data[slice(*span)]))

    def complete_upload(self, key, upload, receipts, options):
        data = b"".join(self.parts(upload)[number] for number in receipts)
        conditions = {"exclusive": options.exclusive, "if_version": options.if_version}
        stored = self.uploads[upload][1]._replace(**conditions)
        stat = self.put_object(key, io.BytesIO(data), stored)
        del self.uploads[upload]
        return stat

    def abort_upload(self, key, upload):
        self.uploads.pop(upload, None)

    def leftovers(self, path):
        return [key for key, _, _ in list(self.uploads.values()) if key == path[1:]]

    def signature(self, key, method):
        return hmac.new(b"secret", f"{method} {key}".encode(), hashlib.sha256).hexdigest()

    def sign_url(self, key, seconds, method):
        query = f"store={type(self).__name__}&signature={self.signature(key, method)}"
        return f"{_web_server()}/{quote(key)}?{query}"


def _served(scheme):
    return tfio_fs.get_filesystem(scheme)


class _Signed(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        key, query = unquote(url.path[1:]), dict(parse_qsl(url.query))
        sent = io.BytesIO(self.rfile.read(int(self.headers.get("content-length", 0))))
        store = "store" in query and _served(query["store"])
        if not store or query["signature"] != store.signature(key, self.command):
            return self.send_error(403)
        if self.command == "PUT":
            store.put_object(key, sent, NO_OPTIONS)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(store.find(key)[1] if self.command == "GET" else b"")

    do_PUT = do_GET


@functools.cache
def _web_server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Signed)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
