"""A moto server on loopback that handles one request at a time.

moto checks a write's condition and stores the object in two steps, so two racing writers could
both win. S3 allows one.
"""

from __future__ import annotations

import sys
import threading
from typing import Any


def serve(port: int) -> None:
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import run_simple

    app, lock = create_backend_app("s3"), threading.Lock()

    def atomic(environ: Any, start_response: Any) -> list[bytes]:
        with lock:
            return list(app(environ, start_response))

    run_simple("127.0.0.1", port, atomic, threaded=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
