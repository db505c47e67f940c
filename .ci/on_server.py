"""Run a command beside a new S3 server on loopback, which has a bucket named conformance.

on_server.py minio|garage|seaweedfs COMMAND...
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time

from tfio_fs.testing import servers

LOOPBACK = "127.0.0.1"


def minio(stack):
    return stack.enter_context(servers.minio()), servers.KEYS


def garage(stack):
    rpc, s3, keys = servers.free_port(), servers.free_port(), ("GK" + "1" * 24, "2" * 64)
    with open("garage.toml", "w") as config:
        config.write(f"""
            metadata_dir = "meta"
            data_dir = "data"
            replication_factor = 1
            rpc_bind_addr = "{LOOPBACK}:{rpc}"
            rpc_public_addr = "{LOOPBACK}:{rpc}"
            rpc_secret = "{"3" * 64}"
            [s3_api]
            s3_region = "us-east-1"
            api_bind_addr = "{LOOPBACK}:{s3}"
        """)
    program = ["garage", "-c", "garage.toml"]
    stack.enter_context(servers.running([*program, "server"], s3))

    def manage(*words):
        return subprocess.run([*program, *words], check=True, capture_output=True, text=True).stdout

    manage("layout", "assign", "-z", "here", "-c", "10G", manage("node", "id", "-q")[:16])
    manage("layout", "apply", "--version", "1")
    manage("key", "import", "--yes", *keys)
    manage("key", "allow", "--create-bucket", keys[0])
    return f"http://{LOOPBACK}:{s3}", keys


def seaweedfs(stack):
    addresses = {}

    def start(role, *options):
        port, grpc = servers.free_port(), servers.free_port()
        addresses[role] = f"{LOOPBACK}:{port}.{grpc}"
        where = [f"-ip.bind={LOOPBACK}", f"-port={port}", f"-port.grpc={grpc}"]
        where += [] if role == "s3" else [f"-ip={LOOPBACK}"]
        stack.enter_context(servers.running(["weed", "-logtostderr", role, *where, *options], port))
        return port

    start("master", "-mdir=.", "-peers=none", "-telemetry=false", "-volumeSizeLimitMB=256")
    start("volume", f"-master={addresses['master']}", "-dir=.", "-max=40", "-preStopSeconds=0")
    start("filer", f"-master={addresses['master']}", "-localSocket=f.sock")
    port = start("s3", f"-filer={addresses['filer']}", "-port.iceberg=0", "-localSocket=s.sock")
    return f"http://{LOOPBACK}:{port}", servers.KEYS


def make_bucket():
    """A server may listen before it can store anything."""
    import boto3
    from botocore.exceptions import ClientError

    client = boto3.client("s3")
    client.create_bucket(Bucket="conformance")
    for _ in range(30):
        with contextlib.suppress(ClientError):
            client.put_object(Bucket="conformance", Key="ready", Body=b"?")
            return client.delete_object(Bucket="conformance", Key="ready")
        time.sleep(1)
    raise SystemExit("the server does not take a write")


def main(server, *command):
    servers.isolate()
    with contextlib.ExitStack() as stack:
        with contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())):
            start = {"minio": minio, "garage": garage, "seaweedfs": seaweedfs}[server]
            endpoint, keys = start(stack)
        servers.isolate(endpoint)
        os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"] = keys
        make_bucket()
        return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
