"""What is particular to Azure Blob Storage."""

import base64
import http.server
import ssl
import threading
import time
import traceback
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from azure.core.credentials import AccessToken
from azure.storage.blob import generate_container_sas
from backends import loopback, processes
from support.faultproxy import Fault, Response

import tfio_fs
from tfio_fs import errors

FOLDER = {"hdi_isfolder": "true"}


def test_a_wrong_key_is_a_permission_error(az):
    text = loopback.connection_string(az.proxy.url, base64.b64encode(b"wrong").decode())
    env, uri = az.new_env(az.backend(connection_string=text)), az.put("a")
    for call in (env.exists, env.read_bytes, env.listdir, lambda uri: env.write_bytes(uri, b"")):
        with pytest.raises(PermissionError):
            call(uri)


@pytest.mark.parametrize("marker", [FOLDER, {"Hdi_isfolder": "true"}, {"is_directory": "true"}])
def test_a_blob_may_mark_a_folder(az, marker):
    env, top = az.env, az.uri
    for name in ("d", "d/empty", "d/e", "alone"):
        az.put(name, metadata=marker)
    for name in ("d/e/", "d/e/f", "d.bak"):
        az.put(name)
    assert env.isdir(f"{top}/alone") and env.listdir(f"{top}/alone") == []
    assert env.listdir(top) == ["alone", "d", "d.bak"]
    with pytest.raises(IsADirectoryError):
        env.read_bytes(f"{top}/alone")
    env.move(f"{top}/d", f"{top}/moved")
    assert az.names() == ["alone", "d.bak", "moved/e/f", "moved/empty/"]
    env.rmtree(f"{top}/moved")
    env.rmtree(f"{top}/alone")
    assert az.names() == ["d.bak"]


def test_a_folder_is_found_behind_many_siblings_and_a_file_of_its_name_stays(az):
    for name in ("d", *(f"d-{i}" for i in range(12)), "d/f"):
        az.put(name)
    assert az.env.listdir(f"{az.uri}/d") == ["f"]
    az.env.rmtree(f"{az.uri}/d/")
    assert "d" in az.names() and "d/f" not in az.names()


def test_rmtree_where_directories_are_real(az):
    """As with a hierarchical namespace: a name cannot end in a slash, nor a full folder go."""

    def refuse(record):
        name = record.target.partition(f"/{az.name}/")[2]
        if name.endswith("/"):
            return Response(400, [("x-ms-error-code", "InvalidUri")])
        if any(key.startswith(f"{name}/") for key in az.names()):
            return Response(409, [("x-ms-error-code", "DirectoryIsNotEmpty")])

    for name in ("d", "d/e"):
        az.put(name, metadata=FOLDER)
    az.put("d/e/slow")
    az.proxy.add(Fault.STALL, method="DELETE", contains="slow", seconds=0.5)
    az.proxy.answer(refuse, method="DELETE", times=None)
    az.env.rmtree(f"{az.uri}/d")
    assert az.names() == [] and 409 in {record.status for record in az.proxy.records}


def test_what_azure_would_change_is_refused(az):
    az.put("a/b", b"precious")
    with pytest.raises(errors.InvalidArgumentError):
        az.env.write_bytes(f"{az.uri}/a\\b", b"")
    with pytest.raises(errors.InvalidArgumentError, match="my-name"):
        az.env.write_bytes(f"{az.uri}/a/b", b"", metadata={"my-name": "1"})
    assert az.get("a/b") == b"precious"


@pytest.mark.parametrize("scheme", ["abfs", "abfss", "az"])
def test_a_url_may_name_the_account(az, scheme):
    code = """if True:
        import sys, tfio_fs
        short, full = sys.argv[1:]
        tfio_fs.rename(short + "/d/a", full + "/d/a")
        print(tfio_fs.glob(full + "/*/*"), tfio_fs.read_bytes(full + "/d/a"))
    """
    az.put("d/a", b"data")
    full = f"{scheme}://{az.name}@{loopback.ACCOUNT}.dfs.core.windows.net"
    assert processes.run(code, az.uri, full, **az.variables) == f"['{full}/d/a'] b'data'"


def test_another_accounts_url_is_not_served_from_this_one(az):
    az.put("a")
    with pytest.raises(errors.InvalidArgumentError, match="another account"):
        az.env.remove(f"{az.uri}@other.dfs.core.windows.net/a")
    assert az.names() == ["a"]


def test_a_pending_copy_is_waited_for(az):
    def status(word):
        return lambda record, response: response.set("x-ms-copy-status", word)

    source = az.put("a", b"data")
    az.proxy.rewrite(status("pending"), method="PUT")
    az.proxy.rewrite(status("failed"), method="HEAD", contains=f"{az.name}/b", times=None)
    with pytest.raises(errors.AbortedError, match="failed"):
        az.env.rename(source, f"{az.uri}/b")
    assert az.get("a") == b"data"


def test_a_shared_access_signature_works_and_is_not_shown(az):
    end = datetime.now(UTC) + timedelta(hours=1)
    token = generate_container_sas(loopback.ACCOUNT, az.name, loopback.KEY, None, "rwdl", end)
    text = f"BlobEndpoint={az.proxy.url}/{loopback.ACCOUNT};SharedAccessSignature={token}"
    env = az.new_env(az.backend(connection_string=text), timeout=0.3)
    env.rename(az.put("a", b"data"), f"{az.uri}/b")
    assert env.read_bytes(f"{az.uri}/b") == b"data"
    down = text.replace(az.proxy.url, loopback.NOWHERE)
    with pytest.raises(errors.UnavailableError) as caught:
        az.new_env(az.backend(connection_string=down), timeout=0.3).exists(f"{az.uri}/b")
    assert token.partition("sig=")[2][:8] not in "".join(traceback.format_exception(caught.value))


def test_an_asynchronous_credential_supplies_the_token(az, tmp_path, monkeypatch):
    """Tokens need TLS, so this has a server of its own, at which nothing exists."""

    class Credential:
        async def get_token(self, *scopes, **options):
            return AccessToken("dummy", int(time.time()) + 3600)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            seen.append(self.headers["Authorization"])
            self.send_error(404)

    seen, authority, tls = [], trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        store = tfio_fs.FsspecFileSystem(
            "az",
            account_name=loopback.ACCOUNT,
            account_key=loopback.KEY,
            account_host=f"127.0.0.1:{server.server_port}/{loopback.ACCOUNT}",
            credential=Credential(),
        )
        assert not tfio_fs.Env().with_scheme("az", store).isfile("az://box/a")
    assert seen == ["Bearer dummy"]
