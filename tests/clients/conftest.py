"""Real clients against the S3 server. They need heavy packages, so run `pytest tests/clients`."""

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
