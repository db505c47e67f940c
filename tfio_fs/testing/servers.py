"""S3 servers on loopback, for the conformance suite, tests, examples and benchmarks."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from typing import Any

KEYS = ("testuser", "testsecret123")


def dummy_environment(endpoint: str = "http://127.0.0.1:9") -> dict[str, str]:
    """The variables that keep boto3 on `endpoint`, and away from any real account."""
    return {
        "AWS_ACCESS_KEY_ID": KEYS[0],
        "AWS_SECRET_ACCESS_KEY": KEYS[1],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1,localhost",
    }


def isolate(endpoint: str = "http://127.0.0.1:9") -> None:
    """Replace this process's AWS and S3 variables with `dummy_environment`."""
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "S3_", "TFIO_FS_S3_", "FSSPEC_S3"))
    ]:
        del os.environ[name]
    os.environ.update(dummy_environment(endpoint))


def admin(endpoint: str, **options: Any) -> Any:
    """A plain boto3 client for one of these servers, to make buckets and look at them."""
    import boto3

    session = boto3.Session(*KEYS, region_name="us-east-1")
    return session.client("s3", endpoint_url=endpoint, **options)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(command: list[str], port: int, env: dict[str, str] | None = None) -> Iterator[None]:
    """Run a server for the length of the block, from when its port accepts connections."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
        try:
            deadline = time.monotonic() + 60
            while True:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[:3]} did not start: {log.read()[-2000:]!r}")
                time.sleep(0.02)
            yield
        finally:
            process.kill()
            process.wait()


@contextlib.contextmanager
def moto() -> Iterator[str]:
    """Yield the endpoint of a new moto server. It holds any key, and checks no signature."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with running(command, port, dummy_environment()):
        yield f"http://127.0.0.1:{port}"


def has_minio() -> bool:
    return shutil.which("minio") is not None


@contextlib.contextmanager
def minio(parent: str | None = None, certs: str | None = None) -> Iterator[str]:
    """Yield the endpoint of a new MinIO, found on PATH, with its data under `parent`.

    With `certs`, a folder holding public.crt and private.key, it speaks TLS.
    """
    port = free_port()
    endpoint = f"{'https' if certs else 'http'}://127.0.0.1:{port}"
    env = {
        "MINIO_ROOT_USER": KEYS[0],
        "MINIO_ROOT_PASSWORD": KEYS[1],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    with tempfile.TemporaryDirectory(dir=parent) as home:
        options = ["--address", f"127.0.0.1:{port}", "--certs-dir", certs or f"{home}/certs"]
        with running(["minio", "server", *options, f"{home}/data"], port, env):
            _await_ready(endpoint, certs)
            yield endpoint


def _await_ready(endpoint: str, certs: str | None) -> None:
    import ssl

    tls = ssl.create_default_context(cafile=f"{certs}/public.crt") if certs else None
    if tls:
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    handlers = (urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    opener = urllib.request.build_opener(*handlers)
    for _ in range(1000):
        with contextlib.suppress(OSError), opener.open(f"{endpoint}/minio/health/cluster"):
            return
        time.sleep(0.03)
    raise RuntimeError("MinIO did not become ready")
