"""Connections: their pool, proxies, TLS, and requests that straggle."""

import contextlib
import socket
import socketserver
import ssl
import struct
import threading
import time

import pytest
import trustme
from support.faultproxy import Fault, Response, error
from support.scenes import MIB, methods, noise, on_minio, on_moto, run, write  # noqa: F401

import tfio_fs
from tfio_fs import errors

DATA = noise(3 * MIB)


@contextlib.contextmanager
def serving(handle):
    """A server that calls `handle` with each connection's socket. Yields its port."""

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

        def finish_request(self, request, address):
            with contextlib.suppress(OSError):
                handle(request)

    with Server(("127.0.0.1", 0), None) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def read_head(sock):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := sock.recv(1)):
            raise ConnectionError
        head += byte
    return head.decode()


def reply(status, body, *headers):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def ranged(head, data):
    start, last = map(int, head.split("range: bytes=")[1].split()[0].split("-"))
    body = data[start : last + 1]
    span = f"Content-Range: bytes {start}-{start + len(body) - 1}/{len(data)}"
    return reply(206, body, span, 'ETag: "e"')


def env_at(endpoint, **settings):
    env = tfio_fs.Env()
    env.register_scheme("s3", tfio_fs.S3FileSystem(endpoint, **settings), replace=True)
    return env


@pytest.fixture
def tls(tmp_path):
    """(a server's context, its authority's certificate)."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "authority.pem")
    return context, ca_file


def test_a_refusal_before_the_body_is_heard_over_tls(tls):
    heads = []

    def refuse(sock):
        with tls[0].wrap_socket(sock, server_side=True) as secure:
            heads.append(read_head(secure))
            secure.sendall(reply(403, error(403, "AccessDenied").body, "Connection: close"))

    with serving(refuse) as port, pytest.raises(errors.PermissionDeniedError):
        env_at(f"https://127.0.0.1:{port}", ca_file=tls[1]).write_bytes("s3://b/k", bytes(4 * MIB))
    assert len(heads) <= 2  # a reset can overtake the reply


def test_idle_connections_that_reset_on_use_cost_one_attempt(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    together = threading.Barrier(16)

    def once(sock):
        head = read_head(sock)
        if "/warm" in head:
            together.wait(30)
        sock.sendall(ranged(head, b"data"))
        read_head(sock)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.close()

    with serving(once) as port:
        env = env_at(f"http://127.0.0.1:{port}")
        assert list(env.read_many(f"s3://b/warm{n}" for n in range(16))) == [b"data"] * 16
        assert env.read_bytes("s3://b/k") == b"data"


def test_idle_connections_to_many_servers_share_one_cap():
    def slowly(sock):
        while head := read_head(sock):
            time.sleep(0.05)
            sock.sendall(ranged(head, b"data"))

    script = """
        import contextlib, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        for port in args:
            urls = (f"http://127.0.0.1:{port}/{n}" for n in range(90))
            assert set(tfio_fs.read_many(urls)) == {b"data"}
        def fill():
            with contextlib.suppress(OSError):
                while True:
                    spare.append(open(os.devnull))
        spare = []
        fill()
        print(tfio_fs.read_bytes(f"http://localhost:{port}/k"), flush=True)  # idle ones make room
        if not os.fork():  # a child has none
            fill()
            try:
                tfio_fs.read_bytes(f"http://localhost:{port}/k")
            except tfio_fs.errors.ResourceExhaustedError:
                print("exhausted", flush=True)
            os._exit(0)
        os.wait()
    """
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(serving(slowly)) for _ in range(4)]
        assert run(script, *ports)[0] == "b'data'\nexhausted\n"


@pytest.mark.parametrize("target", ["/a%2Fb?sig=x%3D%27y&n=1+2", "/a//b/../c", "/%c3%a9"])
def test_a_url_is_sent_byte_for_byte(m, target):
    m.proxy.answer(Response(200, [], b"data"), times=None)
    assert tfio_fs.Env().read_bytes(m.proxy.url + target) == b"data"
    assert [record.target for record in m.requests] == [target]


def test_http_proxy_serves_both_schemes(b, monkeypatch):
    monkeypatch.setenv("http_proxy", b.proxy.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("no_proxy", "")
    env = b.new_env()
    env.write_bytes(uri := f"{b.uri}/k", b"data")
    assert env.read_bytes(uri) == env.read_bytes(env.sign(uri)) == b"data"
    assert {(r.as_proxy, r.headers["proxy-authorization"]) for r in b.requests} == {
        (True, "Basic bWU6cHc=")
    }


def test_https_proxy_is_asked_for_a_tunnel(tls, monkeypatch):
    heads = []

    def tunnel(sock):
        heads.append(read_head(sock))
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with tls[0].wrap_socket(sock, server_side=True) as secure:
            secure.sendall(ranged(read_head(secure), b"data"))

    with serving(tunnel) as port:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        assert env_at("https://127.0.0.1:9", ca_file=tls[1]).read_bytes("s3://b/k") == b"data"
    assert heads[0].startswith("CONNECT 127.0.0.1:9 ")


def test_a_web_server_that_takes_four_requests_at_once():
    data, slots = noise(48 * MIB), threading.Semaphore(4)

    def limited(sock):
        while head := read_head(sock):
            if slots.acquire(blocking=False):
                time.sleep(0.02)
                sock.sendall(ranged(head, data))
                slots.release()
            else:
                sock.sendall(reply(429, b""))

    with serving(limited) as port:
        assert tfio_fs.Env().read_bytes(f"http://127.0.0.1:{port}/f") == data


# Stragglers. Each stall lasts an hour, and the timeout is too short for a plain retry.


@pytest.mark.parametrize("fault", [Fault.STALL, Fault.STALL_BODY])
@pytest.mark.parametrize("call", ["read_bytes", "listdir"])
def test_a_stalled_read_or_listing_is_sent_again(b, call, fault):
    env, uri = b.new_env(timeout=8), b.put("d/k", DATA[:MIB])
    b.proxy.add(fault)
    if call == "listdir":
        assert env.listdir(f"{b.uri}/d") == ["k"]
    else:
        assert env.read_bytes(uri) == DATA[:MIB]
    assert len(b.requests) == 2


def test_a_stalled_part_is_sent_again(b):
    b.proxy.add(Fault.STALL, contains="partNumber=2")
    write(b.new_env(timeout=8), f"{b.uri}/k", DATA * 6)
    assert b.get("k") == DATA * 6
    assert sum("partNumber=2" in record.target for record in b.requests) == 2


def test_a_dripping_body_is_resumed():
    heads = []

    def drip_first(sock):
        while head := read_head(sock):
            heads.append(head)
            answer = ranged(head, DATA[:MIB])
            for at in range(0, 10**6 * (len(heads) == 1), 500):
                sock.sendall(answer[at : at + 500])
                time.sleep(0.1)
            sock.sendall(answer)

    with serving(drip_first) as port:
        assert env_at(f"http://127.0.0.1:{port}").read_bytes("s3://b/k") == DATA[:MIB]
    assert len(heads) == 2


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_what_differs_if_done_twice_is_not_sent_again(b, method):
    b.proxy.add(Fault.STALL, method=method, seconds=1.6)
    b.env.write_bytes(f"{b.uri}/k", b"data")
    b.env.remove(f"{b.uri}/k")
    assert methods(b).count(method) == 1


def test_when_all_requests_are_slow_none_is_sent_again(b):
    uris = [b.put(str(n), b"data") for n in range(30)]
    b.proxy.add(Fault.STALL, times=None, seconds=1.6)
    assert set(b.env.read_many(uris)) == {b"data"}
    assert len(b.requests) == 30
