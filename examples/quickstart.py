"""Read by URI from a local file, from memory, and from an S3 server started on this machine."""

import tempfile

import tfio_fs
from tfio_fs.testing import servers

DATA = b"0123456789" * 100_000


def tour(uri):
    tfio_fs.write_bytes(uri, DATA)
    with tfio_fs.open_random_access(uri) as file:
        print(f"{uri}: {file.size} bytes")
        for _ in range(3):
            middle = file.read(500_003, 4)
        print(f"  read(500003, 4)   {middle}")
        try:
            file.read(file.size - 2, 10)
        except tfio_fs.OutOfRangeError as error:
            print(f"  read(999998, 10)  {error.code.name}, with the bytes {error.partial}")


servers.isolate()  # dummy keys, so that no real account is touched
with tempfile.TemporaryDirectory() as folder, servers.moto() as endpoint:
    servers.isolate(endpoint)
    servers.admin(endpoint).create_bucket(Bucket="demo")
    for uri in (f"{folder}/shard", "memory://shard", "s3://demo/shard"):
        tour(uri)
    print(tfio_fs.cache_stats())
