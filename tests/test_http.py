"""http:// and https://, against servers of every habit."""

import contextlib
import gzip
import hashlib
import http.server
import pickle
import random
import subprocess
import sys
import threading
import traceback

import pytest

import tfio_fs
from tfio_fs import errors
from tfio_fs.testing import servers

MIB = 1 << 20
DATA = random.Random(0).randbytes(5 * MIB + 7)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        status, headers, body = site.answer(self.command, self.headers)
        if site.lengths or status != 200:
            headers["Content-Length"] = len(body)
        else:
            headers["Connection"] = "close"
        if self.command == "HEAD":
            body = b""
        if site.cuts:
            body, self.close_connection = body[: len(body) // 2], True
        site.sent.append(len(body))
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class Site(http.server.ThreadingHTTPServer):
    """Serves `data` at every path. The attributes are its habits."""

    request_queue_size = 128
    data, status, token, encoding, cap = DATA, None, None, None, 1 << 40
    ranges = lengths = heads = True
    tag = '"{}"'
    cuts = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/f"
        self.sent = []

    def answer(self, method, asked):
        data, headers = self.data, {}
        if self.status or asked["Authorization"] != self.token:
            return self.status or 401, {}, b"refused"
        if method == "HEAD" and not self.heads:
            return 403, {}, b""
        if self.encoding:
            headers["Content-Encoding"] = self.encoding
        if self.tag:
            headers["ETag"] = self.tag.format(hashlib.sha1(data).hexdigest())
            if asked["If-None-Match"] == headers["ETag"]:
                return 304, headers, b""
        if not (self.ranges and asked["Range"]):
            return 200, headers, data
        start, last = map(int, asked["Range"].removeprefix("bytes=").split("-"))
        if not (part := data[start : min(last + 1, start + self.cap)]):
            return 416, {}, b""
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return 206, headers, part


@pytest.fixture
def site():
    with Site() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def env():
    return tfio_fs.Env(timeout=1)


HABITS = {
    "ranges": {},
    "no ranges": {"ranges": False},
    "no lengths": {"ranges": False, "lengths": False},
    "no HEAD": {"heads": False},
    "no ETag": {"tag": None},
    "short ranges": {"cap": 300_000},
    "gzip": {"encoding": "gzip"},
    "gzip, no ranges": {"encoding": "gzip", "ranges": False},
}


@pytest.mark.parametrize("habits", HABITS.values(), ids=HABITS)
@pytest.mark.parametrize("size", [0, 10, len(DATA)])
def test_reads_give_the_stored_bytes(site, env, habits, size):
    vars(site).update(habits)
    data = site.data = gzip.compress(DATA[:size], 0) if site.encoding else DATA[:size]
    assert env.getsize(site.url) == len(data)
    middle = len(data) // 2
    with env.open_random_access(site.url) as file:
        assert file.read(middle, len(data) - middle) == data[middle:]
    assert env.read_bytes(site.url) == data
    with env.open(site.url, "rb") as file:
        assert b"".join(iter(lambda: file.read(100_000), b"")) == data
    assert (
        tfio_fs.as_fsspec("http", tfio_fs.Env()).cat_file(site.url, 2 * MIB, 3 * MIB)
        == (data[2 * MIB : 3 * MIB])
    )


def test_a_small_read_fetches_little(site, env):
    with env.open_random_access(site.url) as file:
        assert file.read(4 * MIB, 100) == DATA[4 * MIB :][:100]
    assert len(site.sent) == 2 and sum(site.sent) <= 2 * MIB


def test_without_ranges_the_file_is_fetched_once(site):
    site.ranges = False
    with tfio_fs.Env(cache_bytes=MIB).open_random_access(site.url) as file:
        offsets = range(0, 5 * MIB, MIB)
        assert file.read_ranges([(at, 9) for at in offsets]) == [DATA[at:][:9] for at in offsets]
    assert site.sent == [len(DATA)]


@pytest.mark.parametrize("ranges", [True, False])
def test_an_unchanged_file_comes_from_the_cache(site, env, ranges):
    site.ranges, site.data = ranges, DATA[:1000]
    assert env.read_bytes(site.url) == env.read_bytes(site.url) == site.data
    assert site.sent == [1000, 0]


@pytest.mark.parametrize("tag", ['"{}"', None, 'W/"same"'])
def test_an_open_sees_an_overwrite(site, tmp_path, tag):
    site.tag, env = tag, tfio_fs.Env(cache_dir=tmp_path)
    for site.data in (b"old", b"new"):
        assert env.read_bytes(site.url) == site.data


@pytest.mark.parametrize(
    ("tag", "new"),
    [('"{}"', DATA[::-1]), ('W/"{}"', DATA[::-1]), (None, DATA[1:]), (None, b"")],
    ids=["ETag", "weak ETag", "size", "emptied"],
)
def test_a_handle_never_mixes_versions(site, env, tag, new):
    site.tag = tag
    with env.open_random_access(site.url) as file:
        site.data = new
        with pytest.raises(errors.AbortedError):
            file.read(4 * MIB, 10)


@pytest.mark.parametrize(
    ("status", "error"),
    [(401, PermissionError), (403, errors.PermissionDeniedError), (500, errors.UnavailableError)],
)
def test_a_refusal_is_not_absence(site, env, status, error):
    file = env.open_random_access(site.url)
    site.status = status
    for call in (env.exists, env.read_bytes, lambda url: file.read(4 * MIB, 1)):
        with pytest.raises(error):
            call(site.url)


def test_absence(site, env):
    site.status = 404
    assert not env.exists(site.url)
    with pytest.raises(errors.NotFoundError):
        env.read_bytes(site.url)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_body_is_not_the_end(site, env, ranges):
    site.ranges, site.cuts = ranges, True
    with pytest.raises(errors.UnavailableError):
        env.read_bytes(site.url)


def test_an_unreachable_server_raises_without_the_urls_secrets(env):
    url = f"http://me:hunter2@127.0.0.1:{servers.free_port()}/f?signature=hunter2"
    with pytest.raises(errors.UnavailableError) as caught:
        env.exists(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_the_web_is_read_only(site, env):
    with pytest.raises(errors.UnimplementedError):
        env.write_bytes(site.url, b"")


def test_options_are_used_and_survive_a_pickle(site, env):
    site.token = "Bearer word"
    store = tfio_fs.FsspecFileSystem("http", headers={"Authorization": site.token})
    env.register_scheme("http", store)
    with env.open_random_access(site.url) as file:
        assert pickle.loads(pickle.dumps(env)).read_bytes(site.url)[:9] == file.read(0, 9)


def test_other_headers_are_not_served_from_the_disk_without_asking(site, tmp_path):
    def read(token):
        env = tfio_fs.Env(immutable=site.url, cache_dir=tmp_path)
        env.register_scheme("http", tfio_fs.HttpFileSystem({"Authorization": token}), replace=True)
        return env.read_bytes(site.url)

    site.token = "Bearer word"
    assert read(site.token) == site.data
    with pytest.raises(PermissionError):
        read("Bearer other")


FORKING = """
import os, sys, tfio_fs
file = tfio_fs.open_random_access(sys.argv[1])
file.read(0, 1)
if os.fork() == 0:
    print(file.read(2 << 20, 8).hex())
    sys.exit()
assert os.wait()[1] == 0
print(file.read(4 << 20, 8).hex())
"""


def test_parent_and_child_both_read_after_a_fork(site):
    command = [sys.executable, "-W", "ignore", "-c", FORKING, site.url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=40)
    assert done.stdout.split() == [DATA[at * MIB :][:8].hex() for at in (2, 4)]
    assert done.stderr == ""
