"""The conformance suite, on each backend."""

import os
import re
import subprocess
import sys

import pytest
from backends import loopback

from tfio_fs.testing import servers

pytestmark = pytest.mark.timeout(1800)


def conforms(folder, root, *flags, **variables):
    """Returns the table's cells for the upstream cases: passed, failed and not offered."""
    scheme, _, place = root.partition("://")
    command = [sys.executable, "-m", "tfio_fs", "conformance", "-q", "--plugin=backends.schemes"]
    command += [f"--scheme={scheme}", *([f"--root={root}"] if place else []), *flags]
    paths = [loopback.HERE.parent, loopback.HERE.parent.parent]
    variables["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return re.search(r"^upstream +(\S+)", done.stdout, re.MULTILINE)[1]


def test_gcsfs(gs, tmp_path):
    assert conforms(tmp_path, gs.uri, **loopback.environment(gs=gs.endpoint)) == "104/0/0"


def test_adlfs(az, tmp_path):
    assert conforms(tmp_path, az.uri, **loopback.environment(az=az.endpoint)) == "104/0/0"


def test_s3fs(minio_bucket, tmp_path):
    variables = servers.dummy_environment(minio_bucket.endpoint)
    assert conforms(tmp_path, f"s3fs://{minio_bucket.name}", **variables)


def test_a_wrapper_of_a_flat_store(minio_bucket, tmp_path):
    variables = servers.dummy_environment(minio_bucket.endpoint)
    assert conforms(
        tmp_path, "prefix://", "-k", "upstream or names", BUCKET=minio_bucket.name, **variables
    )


def test_a_wrapper_of_a_tree(tmp_path):
    assert conforms(tmp_path, "folder://", "--page-size=5") == "104/0/0"


@pytest.mark.parametrize("protocol", ["sftp", "ftp"])
def test_a_server_of_files(protocol, tmp_path):
    (served := tmp_path / "served").mkdir()
    with loopback.script(protocol, served) as port:
        root = f"{protocol}://{loopback.USER}:{loopback.PASSWORD}@127.0.0.1:{port}"
        assert conforms(tmp_path, root) == "104/0/0"
    assert not list(served.iterdir())


@pytest.mark.parametrize("scheme", ["zipped", "tarred"])
def test_an_archive(scheme, tmp_path):
    assert conforms(tmp_path, f"{scheme}://")
