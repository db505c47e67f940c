"""Real clients against the S3 server. They need heavy packages, so run `pytest tests/clients`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tfio_fs

HERE = Path(__file__).parent


def pytest_ignore_collect(collection_path, config):
    named = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True


@pytest.fixture
def fs(s3):
    """Also registered with fsspec, without which pandas would give s3:// to pyarrow's client."""
    tfio_fs.register_with_fsspec("s3", env=s3.env)
    return tfio_fs.as_fsspec("s3", s3.env)


@pytest.fixture
def run(s3, tmp_path):
    """Runs one of programs/, none of which names tfio_fs, with only variables to steer it.

    Any other S3 client would go to boto3's endpoint, where nothing listens. tfio_fs has to be
    installed, for TFIO_FS_FSSPEC to be heard.
    """
    variables = {
        "TFIO_FS_FSSPEC": "s3,s3a",
        "TFIO_FS_S3_ENDPOINT": s3.proxy.url,
        "TFIO_FS_S3_UPLOAD_ARGS": json.dumps({"CacheControl": "from-the-environment"}),
        "HOME": str(tmp_path),
        "HF_HOME": str(tmp_path / "hf"),
        "HF_ENDPOINT": "http://127.0.0.1:9",  # its offline mode would refuse s3:// too
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    }

    def run(program, *arguments):
        command = [sys.executable, HERE / "programs" / program, s3.uri, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        keys = s3.keys()
        heads = [s3.admin.head_object(Bucket=s3.name, Key=key) for key in keys]
        assert {head.get("CacheControl") for head in heads} == {"from-the-environment"}
        assert [key for key in keys if key.endswith("/")] == []
        return keys

    return run
