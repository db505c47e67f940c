"""The CPU time of one small GET over TLS: through tfio_fs's transport, and through the libraries.

All send the same signed URL on one connection, so only sending and parsing differ.
"""

import http.client
import os
import ssl
import time
from contextlib import closing
from urllib.parse import urlsplit

import urllib3
from rig import BUCKET, Rig

from tfio_fs.transport import Endpoint

REQUESTS, DATA = 2000, os.urandom(16 << 10)


def clients(url, ca_file):
    parts = urlsplit(url)
    target = f"{parts.path}?{parts.query}"
    endpoint, pool = Endpoint(url, ca_file), urllib3.PoolManager(ca_certs=ca_file)
    tls = ssl.create_default_context(cafile=ca_file)
    connection = http.client.HTTPSConnection(parts.netloc, context=tls)

    def ours():
        with closing(endpoint.send("GET", target, {"host": endpoint.host}, kind="read")) as reply:
            return reply.read()

    def standard():
        connection.request("GET", target)
        return connection.getresponse().read()

    return {
        "tfio_fs": ours,
        "http.client": standard,
        "urllib3": lambda: pool.request("GET", url).data,
    }


def microseconds(get):
    start = time.process_time()
    for _ in range(REQUESTS):
        assert get() == DATA
    return (time.process_time() - start) / REQUESTS * 1e6


def main():
    with Rig(seed=0, latency_ms=0, tls=True) as rig:
        rig.env.write_bytes(uri := f"s3://{BUCKET}/small", DATA)
        for name, get in clients(rig.env.sign(uri), os.environ["AWS_CA_BUNDLE"]).items():
            print(f"{name}: {min(microseconds(get) for _ in range(3)):.0f} µs")


if __name__ == "__main__":
    main()
