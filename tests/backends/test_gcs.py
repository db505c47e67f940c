"""What is particular to Google Cloud Storage."""

import json

import pytest
from google.oauth2.credentials import Credentials
from support.faultproxy import Fault, Response

import tfio_fs
from tfio_fs import errors


def test_each_request_has_gcsfss_token_and_payer(gs):
    fs = gs.backend(requester_pays="my-project")
    fs.credentials.credentials = Credentials("dummy")
    env = gs.new_env(fs)
    env.write_bytes(f"{gs.uri}/d/a", b"data")
    env.copy(f"{gs.uri}/d/a", f"{gs.uri}/d/b")
    assert env.read_bytes(f"{gs.uri}/d/b") == b"data"
    env.rmtree(f"{gs.uri}/d")
    assert {record.headers["authorization"] for record in gs.proxy.records} == {"Bearer dummy"}
    assert all("userProject=my-project" in record.target for record in gs.proxy.records)


def test_credentials_that_cannot_be_renewed_are_a_permission_error(gs):
    gs.fs.credentials.credentials = Credentials(None)
    with pytest.raises(errors.UnauthenticatedError):
        gs.env.exists(f"{gs.uri}/a")


def test_what_only_gcsfss_session_could_honour_is_refused(gs):
    with pytest.raises(errors.InvalidArgumentError, match="session_kwargs"):
        tfio_fs.FsspecFileSystem(gs.backend(session_kwargs={"headers": {"X-Team": "vision"}}))


def test_the_servers_reason_is_passed_on(gs):
    body = json.dumps({"error": {"message": "Billing is off."}}).encode()
    gs.proxy.answer(Response(403, [], body), times=None)
    with pytest.raises(PermissionError, match="Billing is off"):
        gs.env.write_bytes(f"{gs.uri}/a", b"")


def test_a_damaged_upload_is_not_stored(gs):
    gs.proxy.add(Fault.FLIP_REQUEST)
    with pytest.raises(errors.InvalidArgumentError, match="MD5"):
        gs.env.write_bytes(f"{gs.uri}/a", bytes(10_000))
    assert gs.names() == []


def test_a_long_rewrite_is_carried_on(gs):
    unfinished = Response(200, [], json.dumps({"done": False, "rewriteToken": "more"}).encode())
    gs.proxy.answer(unfinished, contains="rewriteTo")
    gs.env.copy(gs.put("a", b"data"), f"{gs.uri}/b")
    assert "rewriteToken=more" in gs.proxy.records[-1].target and gs.get("b") == b"data"


def test_a_tree_is_deleted_in_batches_of_100(gs):
    for i in range(250):
        gs.put(f"d/{i}")
    sent = gs.requests_of(lambda: gs.env.rmtree(f"{gs.uri}/d"))
    assert sum(record.target.startswith("/batch") for record in sent) == 3
    assert len(sent) <= 7 and gs.names() == []


def test_a_key_that_a_batch_cannot_delete_is_named(gs):
    held, _ = gs.put("d/held"), gs.put("d/free")
    answer = b"--b\r\n\r\nHTTP/1.1 403 Forbidden\r\n\r\n--b\r\n\r\nHTTP/1.1 503 Busy\r\n\r\n--b--"
    gs.proxy.answer(Response(200, [], answer), contains="/batch")
    gs.proxy.answer(Response(403, []), method="DELETE", contains="held")
    with pytest.raises(PermissionError) as caught:
        gs.env.rmtree(f"{gs.uri}/d")
    assert caught.value.undeleted_files == [held] and gs.names() == ["d/held"]


@pytest.mark.parametrize("name", ["a\nb", "n" * 1025, "\udc80"], ids=["line", "long", "bytes"])
def test_a_name_that_gcs_cannot_hold_is_refused(gs, name):
    with pytest.raises(errors.InvalidArgumentError):
        gs.env.write_bytes(f"{gs.uri}/{name}", b"")
    assert not gs.proxy.records
