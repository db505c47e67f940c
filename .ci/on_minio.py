"""Run a command with boto3 pointed at a new MinIO, which has a bucket named conformance."""

import subprocess
import sys

from tfio_fs.testing import servers

servers.isolate()
with servers.minio() as endpoint:
    servers.isolate(endpoint)
    servers.admin(endpoint).create_bucket(Bucket="conformance")
    sys.exit(subprocess.call(sys.argv[1:]))
