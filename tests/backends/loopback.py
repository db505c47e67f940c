"""Starting the servers, and keeping every client away from real accounts and metadata servers."""

import base64
import contextlib
import json
import os
import sys
from pathlib import Path

from tfio_fs.testing import servers

HERE = Path(__file__).parent
NOWHERE = "http://127.0.0.1:9"
ACCOUNT, KEY = "testaccount", base64.b64encode(b"a dummy key").decode()
USER, PASSWORD = "tester", "hunter2"
SSH_OPTIONS = {"look_for_keys": False, "allow_agent": False}


def connection_string(endpoint, key=KEY):
    return f"AccountName={ACCOUNT};AccountKey={key};BlobEndpoint={endpoint}/{ACCOUNT};"


def environment(gs=NOWHERE, az=NOWHERE):
    """With these, schemes that nobody has registered reach the given servers."""
    return {
        "NO_GCE_CHECK": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "STORAGE_EMULATOR_HOST": gs,
        "FSSPEC_GS_TOKEN": "anon",
        "AZURE_STORAGE_CONNECTION_STRING": connection_string(az),
        "FSSPEC_SFTP": json.dumps(SSH_OPTIONS),
    }


def isolate():
    import fsspec.config

    for name in [name for name in os.environ if name.startswith(("AZURE_", "GOOGLE_", "GCS"))]:
        del os.environ[name]
    os.environ.update(environment())
    fsspec.config.set_conf_env(fsspec.config.conf)


@contextlib.contextmanager
def script(name, *args, port=None):
    """Run one of this folder's servers, and yield its port."""
    port = port or servers.free_port()
    with servers.running([sys.executable, HERE / f"{name}_server.py", str(port), *args], port):
        yield port


@contextlib.contextmanager
def gcs():
    with script("gcs") as port:
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def azurite():
    """`azurite-blob`, from npm's azurite, must be on PATH."""
    port = servers.free_port()
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    with servers.running(command, port, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}):
        yield f"http://127.0.0.1:{port}"
