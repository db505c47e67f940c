"""The suite's own S3 server: moto on loopback, handling one request at a time.

moto checks a write's condition and stores the object in two steps, so two racing writers could
both win. S3 allows one.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import sys
import threading
import urllib.request
from collections.abc import Iterator
from typing import Any

from tfio_fs.testing import servers

_OUTAGE = "/_outage"  # no bucket can have this name


class Server:
    """Serves at `endpoint` within `running`."""

    def __init__(self) -> None:
        self._port, self._numbers = servers.free_port(), itertools.count()
        self.endpoint = f"http://127.0.0.1:{self._port}"

    @contextlib.contextmanager
    def running(self, page_size: int) -> Iterator[None]:
        command = [sys.executable, "-m", __name__, str(self._port)]
        self._admin = servers.admin(self.endpoint)
        with servers.running(command, self._port, {"MOTO_S3_DEFAULT_MAX_KEYS": str(page_size)}):
            yield

    def new_bucket(self, versioned: bool) -> str:
        """Each case has its own, since moto goes through all of a bucket's keys to list any."""
        name = f"conformance-{next(self._numbers)}"
        self._admin.create_bucket(Bucket=name)
        if versioned:
            on = {"Status": "Enabled"}
            self._admin.put_bucket_versioning(Bucket=name, VersioningConfiguration=on)
        return name

    def leftovers(self, path: str) -> list[str]:
        bucket, _, key = path[1:].partition("/")
        found = self._admin.list_multipart_uploads(Bucket=bucket, Prefix=key)
        return [upload["UploadId"] for upload in found.get("Uploads", ())]

    @contextlib.contextmanager
    def outage(self, after: int) -> Iterator[None]:
        self._fail_after(after)
        try:
            yield
        finally:
            self._fail_after(math.inf)

    def _fail_after(self, requests: float) -> None:
        urllib.request.urlopen(f"{self.endpoint}{_OUTAGE}?{requests}").close()


def serve(port: int) -> None:
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import run_simple
    from werkzeug.wrappers import Request, Response

    app, lock, left = create_backend_app("s3"), threading.Lock(), math.inf

    def atomic(environ: Any, start_response: Any) -> list[bytes]:
        nonlocal left
        with lock:
            if environ["PATH_INFO"] == _OUTAGE:
                left = float(environ["QUERY_STRING"])
                return list(Response()(environ, start_response))
            if (left := left - 1) < 0:
                Request(environ).get_data()
                return list(Response(status=500)(environ, start_response))
            return list(app(environ, start_response))

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    run_simple("127.0.0.1", port, atomic, threaded=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
