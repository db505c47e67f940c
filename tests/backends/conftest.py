"""Real fsspec backends against servers on loopback. Run `tox -e backends`, or name this folder."""

import uuid
from pathlib import Path

import pytest
from backends import loopback
from support.faultproxy import FaultProxy

HERE = Path(__file__).parent

loopback.isolate()  # before any test imports gcsfs or adlfs


def pytest_ignore_collect(collection_path, config):
    named = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True


@pytest.fixture(scope="session")
def gcs_server():
    with loopback.gcs() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def azurite():
    with loopback.azurite() as endpoint:
        yield endpoint


@pytest.fixture
def gs(gcs_server):
    from backends.clouds import Google

    with FaultProxy(gcs_server) as proxy:
        yield Google(gcs_server, proxy, f"b-{uuid.uuid4().hex[:12]}")


@pytest.fixture
def az(azurite):
    from backends.clouds import Azure

    with FaultProxy(azurite) as proxy:
        yield Azure(azurite, proxy, f"b-{uuid.uuid4().hex[:12]}")


@pytest.fixture(params=["gs", "az"])
def cloud(request):
    return request.getfixturevalue(request.param)
