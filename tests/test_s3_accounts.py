"""Settings, credentials, rights and TLS, as a real account would meet them."""

import json
import logging
import os
import traceback
import uuid

import pytest
import trustme
from minio import MinioAdmin
from minio.credentials import StaticProvider
from support.faultproxy import Fault, error, xml
from support.scenes import (  # noqa: F401
    MIB,
    methods,
    noise,
    on_minio,
    on_moto,
    run,
    wait_until,
)

import tfio_fs
from tfio_fs import errors
from tfio_fs.testing import servers

LARGE = noise(8 * MIB + 3)
SECRET = "the-secret-key"


def env_with(*args, **settings):
    env = tfio_fs.Env()
    env.register_scheme("s3", tfio_fs.S3FileSystem(*args, **settings), replace=True)
    return env


@pytest.fixture
def users(minio):
    return MinioAdmin(
        endpoint=minio.removeprefix("http://"),
        credentials=StaticProvider(*servers.KEYS),
        secure=False,
    )


@pytest.fixture
def new_user(users, tmp_path):
    """Makes a MinIO user with only these rights on the keys under `scope`, and gives its keys."""

    def make(bucket, rights, scope=""):
        name, arn, statements = uuid.uuid4().hex[:16], f"arn:aws:s3:::{bucket.name}", []
        for right in rights.split():
            statement = {
                "Effect": "Allow",
                "Action": [f"s3:{right}"],
                "Resource": [f"{arn}/{scope}*"],
            }
            if right == "ListBucket":
                statement["Resource"] = [arn]
                if scope:
                    statement["Condition"] = {"StringLike": {"s3:prefix": [f"{scope}*"]}}
            statements.append(statement)
        (tmp_path / name).write_text(json.dumps({"Version": "2012-10-17", "Statement": statements}))
        users.policy_add(name, str(tmp_path / name))
        users.user_add(name, SECRET)
        users.policy_set(name, user=name)
        return name, SECRET

    return make


def write(env, uri, data, mode):
    with env.open(uri, mode) as f:
        f.write(data)


#: The table in docs/s3.md. Each call gets a directory that holds `f`, `large` and `empty/`.
RIGHTS = {
    "GetObject": [
        lambda env, d: env.read_bytes(f"{d}/f"),
        lambda env, d: env.open(f"{d}/large", "rb").read(),
        lambda env, d: env.open_random_access(f"{d}/large").read(MIB, 1),
        lambda env, d: env.stat(f"{d}/f"),
    ],
    "ListBucket": [
        lambda env, d: env.listdir(d),
        lambda env, d: list(env.walk(d)),
        lambda env, d: env.glob(f"{d}/**"),
        lambda env, d: env.stat(d),
    ],
    "PutObject": [
        lambda env, d: env.write_bytes(f"{d}/f", b"x"),
        lambda env, d: write(env, f"{d}/f", LARGE, "wb"),
        lambda env, d: write(env, f"{d}/new", LARGE, "xb"),
        lambda env, d: env.mkdir(f"{d}/made"),
        lambda env, d: env.makedirs(f"{d}/a/b"),
    ],
    "DeleteObject": [lambda env, d: env.remove(f"{d}/f")],
    "GetObject PutObject": [
        lambda env, d: write(env, f"{d}/f", b"x", "ab"),
        lambda env, d: write(env, f"{d}/large", b"x", "ab"),
        lambda env, d: write(env, f"{d}/f", b"x", "r+b"),
        lambda env, d: env.copy(f"{d}/f", f"{d}/copy"),
    ],
    "GetObject PutObject DeleteObject": [lambda env, d: env.rename(f"{d}/f", f"{d}/new")],
    "ListBucket DeleteObject": [
        lambda env, d: env.rmdir(f"{d}/empty"),
        lambda env, d: env.rmtree(d),
    ],
    "ListBucket GetObject PutObject": [lambda env, d: env.copytree(d, f"{d}-copy")],
    "ListBucket GetObject PutObject DeleteObject": [lambda env, d: env.move(d, f"{d}-moved")],
}


@pytest.mark.parametrize("rights", RIGHTS)
def test_these_rights_are_enough(minio_bucket, new_user, rights):
    b = minio_bucket
    b.put("team/d/f", b"data")
    b.put("team/d/large", LARGE)
    b.put("team/d/empty/")
    env = b.new_env({"credentials": new_user(b, rights, "team/")})
    for call in RIGHTS[rights]:
        call(env, f"{b.uri}/team/d")
    with pytest.raises(errors.PermissionDeniedError):
        env.write_bytes(f"{b.uri}/outside", b"")


def test_a_writer_without_other_rights_can_abort_and_is_told_of_a_rival(minio_bucket, new_user):
    b = minio_bucket
    env = b.new_env({"credentials": new_user(b, "PutObject AbortMultipartUpload")})
    with pytest.raises(KeyError), env.open(b.put("k", b"old"), "wb") as f:
        f.write(LARGE * 2)
        wait_until(lambda: b.uploads("k"))
        raise KeyError
    with pytest.raises(FileExistsError):
        write(env, f"{b.uri}/k", LARGE, "xb")
    with pytest.raises(OSError):
        write(env, f"{b.uri}/k", b"new", "ab")
    with pytest.raises(errors.PermissionDeniedError):
        env.exists(f"{b.uri}/k")
    assert (b.get("k"), b.uploads("k")) == (b"old", [])


def test_makedirs_with_rights_on_one_prefix(minio_bucket, new_user):
    b = minio_bucket
    env = b.new_env({"credentials": new_user(b, "ListBucket GetObject PutObject", "team/")})
    env.makedirs(f"{b.uri}/team/a/b")
    assert env.isdir(f"{b.uri}/team/a/b")
    assert all("/team/" in record.target for record in b.requests if record.method == "PUT")


def test_rmtree_carries_on_and_names_the_survivors(b, new_user, users, tmp_path):
    for key in ("d/a", "d/kept/b", "d/z/c"):
        b.put(key, b"data")
    keys = new_user(b, "ListBucket GetObject DeleteObject")
    deny = {
        "Effect": "Deny",
        "Action": ["s3:DeleteObject"],
        "Resource": [f"arn:aws:s3:::{b.name}/d/kept/*"],
    }
    policy = json.loads((tmp_path / keys[0]).read_text())
    policy["Statement"].append(deny)
    (tmp_path / keys[0]).write_text(json.dumps(policy))
    users.policy_add(keys[0], str(tmp_path / keys[0]))
    with pytest.raises(PermissionError, match="d/kept/b") as caught:
        b.new_env({"credentials": keys}).rmtree(f"{b.uri}/d")
    assert caught.value.undeleted_files == [f"{b.uri}/d/kept/b"]
    assert caught.value.undeleted_dirs == [f"{b.uri}/d", f"{b.uri}/d/kept"]
    assert b.keys() == ["d/kept/b"]


def test_without_the_right_to_delete(minio_bucket, new_user):
    b = minio_bucket
    uris = [b.put(key, b"data") for key in ("d/a", "d/b")]
    env = b.new_env({"credentials": new_user(b, "ListBucket GetObject PutObject")})
    with pytest.raises(PermissionError) as caught:
        env.rmtree(f"{b.uri}/d")
    assert sorted(caught.value.undeleted_files) == uris
    with pytest.raises(PermissionError):
        env.rename(uris[0], f"{b.uri}/new")
    assert b.get("d/a") == b"data"
    for n in range(6):
        env.write_bytes(f"{b.uri}/e/{n}", b"", overwrite=False)
    assert env.listdir(f"{b.uri}/e") == list("012345")


def each_call(env, uri):
    yield lambda: env.read_bytes(f"{uri}/k")
    yield lambda: env.write_bytes(f"{uri}/k", b"x")
    yield lambda: write(env, f"{uri}/k", LARGE, "wb")
    yield lambda: env.listdir(f"{uri}/d")
    yield lambda: env.stat(f"{uri}/k")


def test_a_missing_bucket(b):
    for call in each_call(b.env, f"{b.uri}-absent"):
        with pytest.raises(FileNotFoundError, match="NoSuchBucket"):
            call()
    assert len(b.requests) < 20


@pytest.mark.parametrize("keys", [(servers.KEYS[0], "wrong-secret"), ("nobody", "wrong-secret")])
def test_wrong_keys(b, keys):
    env = b.new_env({"credentials": keys})
    for call in [
        *each_call(env, b.uri),
        lambda: env.exists(f"{b.uri}/k"),
        lambda: env.isdir(b.uri),
    ]:
        b.proxy.clear()
        with pytest.raises(errors.UnauthenticatedError, match=r"SignatureDoes|InvalidAccessKeyId"):
            call()
        assert len(b.requests) <= 8  # three looks at once and a GET for the reason, on both paths


def test_no_keys_until_some_are_set(minio_bucket, monkeypatch):
    b = minio_bucket
    with monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        for call in each_call(b.env, b.uri):
            with pytest.raises(errors.UnauthenticatedError, match="anonymous=True"):
                call()
    assert b.requests == []
    assert b.env.listdir(b.uri) == []


@pytest.mark.timeout(30)
def test_an_unreachable_endpoint():
    endpoint = f"http://127.0.0.1:{servers.free_port()}"
    env = env_with(endpoint)
    for call in [*each_call(env, "s3://bucket"), lambda: env.exists("s3://bucket/k")]:
        with pytest.raises(errors.UnavailableError, match=endpoint):
            call()


@pytest.mark.parametrize("busy_first", [False, True])
def test_keys_rotated_between_parts(b, new_user, users, monkeypatch, tmp_path, busy_first):
    first, second = (new_user(b, "PutObject")[0] for _ in range(2))
    file = tmp_path / "credentials"
    file.write_text(f"[job]\naws_access_key_id={first}\naws_secret_access_key={SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    with b.new_env({"profile": "job"}).open(f"{b.uri}/k", "wb") as f:
        f.write(LARGE * 2)
        f.flush()
        wait_until(lambda: any(r.method == "PUT" and r.status for r in b.requests))
        file.write_text(file.read_text().replace(first, second))
        users.user_remove(first)
        if busy_first:
            b.proxy.add(Fault.SLOW_DOWN)
    assert b.get("k") == LARGE * 2
    assert second in b.requests[-1].headers["authorization"]


def test_an_expired_token_is_replaced_mid_write(b, monkeypatch):
    def expire(record):
        if record.headers.get("x-amz-security-token") == "stale":
            os.environ.pop("AWS_SESSION_TOKEN", None)
            return error(400, "ExpiredToken")
        return None

    upload = b.admin.create_multipart_upload(Bucket=b.name, Key="k")["UploadId"]
    monkeypatch.setenv("AWS_SESSION_TOKEN", "stale")
    b.proxy.answer(xml("Result", f"<UploadId>{upload}</UploadId>"), contains="?uploads")
    b.proxy.answer(expire, times=None)
    b.env.write_bytes(f"{b.uri}/k", LARGE)
    assert b.get("k") == LARGE
    assert 400 in [record.status for record in b.requests]


def test_variables(moto_bucket, monkeypatch):
    m = moto_bucket
    monkeypatch.setenv("AWS_ENDPOINT_URL", m.proxy.url)
    monkeypatch.setenv("S3_ENDPOINT", "http://127.0.0.1:9")
    assert tfio_fs.Env().listdir(m.uri) == []
    monkeypatch.setenv("S3_ENDPOINT", m.proxy.url)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    # Asked first, so that a fault here cannot send a request anywhere else.
    assert tfio_fs.S3FileSystem().store_id("/bucket") == m.proxy.url
    tfio_fs.Env().listdir(m.uri)
    assert "/eu-west-1/s3/" in m.requests[-1].headers["authorization"]
    env_with(region="eu-west-2").listdir(m.uri)
    assert "/eu-west-2/s3/" in m.requests[-1].headers["authorization"]


def test_anonymous(m):
    uri = m.put("k", b"data", ACL="public-read")
    assert m.new_env({"anonymous": True}).read_bytes(uri) == b"data"
    assert "authorization" not in m.requests[0].headers


def test_requester_pays_and_upload_args_reach_every_request(m):
    extra = {"StorageClass": "STANDARD_IA", "ServerSideEncryption": "AES256"}
    env = m.new_env({"requester_pays": True, "upload_args": extra})
    env.write_bytes(f"{m.uri}/d/small", b"x")
    env.write_bytes(f"{m.uri}/d/large", LARGE)
    write(env, f"{m.uri}/d/large", b"x", "ab")
    env.copy(f"{m.uri}/d/small", f"{m.uri}/d/copy")
    for key in ("d/small", "d/large", "d/copy"):
        assert extra.items() <= m.admin.head_object(Bucket=m.name, Key=key).items()
    assert env.read_bytes(f"{m.uri}/d/copy") == b"x"
    env.rmtree(f"{m.uri}/d")
    assert {record.headers.get("x-amz-request-payer") for record in m.requests} == {"requester"}


def test_per_bucket_settings(minio_bucket, moto_bucket):
    b, m = minio_bucket, moto_bucket
    env = b.new_env({"buckets": {m.name: {"endpoint": m.proxy.url}}})
    env.rename(b.put("k", LARGE), f"{m.uri}/k")
    assert (b.keys(), m.get("k")) == ([], LARGE)


@pytest.mark.parametrize(
    "settings",
    [{"part_size": "1MiB"}, {"buckets": {"b": {"regoin": "x"}}}, {"credentials": ("one",)}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(errors.InvalidArgumentError):
        tfio_fs.S3FileSystem(**settings)


def test_a_region_redirect_is_followed_and_remembered(m):
    moved = error(301, "PermanentRedirect")
    moved.set("x-amz-bucket-region", "eu-west-1")
    m.proxy.answer(
        lambda r: None if "/eu-west-1/" in r.headers["authorization"] else moved, times=None
    )
    uri = m.put("k", b"old")
    assert m.env.read_bytes(uri) == b"old"
    m.env.write_bytes(uri, LARGE)
    before = len(m.requests)
    m.env.write_bytes(uri, b"new")
    assert m.env.read_bytes(uri) == b"new"
    assert [record.status for record in m.requests[before:]] == [200, 206]
    assert m.requests[0].status == 301


@pytest.fixture(scope="module")
def tls(minio, tmp_path_factory):
    """(the endpoint of a MinIO that speaks TLS, its authority's certificate)."""
    certs, authority = tmp_path_factory.mktemp("certs"), trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    leaf.private_key_pem.write_to_path(certs / "private.key")
    leaf.cert_chain_pems[0].write_to_path(certs / "public.crt")
    authority.cert_pem.write_to_path(ca_file := str(certs / "authority.pem"))
    with servers.minio(certs=str(certs)) as endpoint:
        servers.admin(endpoint, verify=ca_file).create_bucket(Bucket="secure")
        yield endpoint, ca_file


@pytest.mark.parametrize(
    "extra",
    [{}, {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}],
    ids=["plain", "sse-c"],
)
def test_over_tls(tls, extra):
    env = env_with(tls[0], ca_file=tls[1], upload_args=extra)
    admin = servers.admin(tls[0], verify=tls[1])
    for data in (b"", b"small", LARGE):
        env.write_bytes("s3://secure/d/k", data)
        write(env, "s3://secure/d/k", b"more", "ab")
        env.rename("s3://secure/d/k", "s3://secure/d/moved")
        stored = admin.get_object(Bucket="secure", Key="d/moved", **extra)
        assert stored["Body"].read() == env.read_bytes("s3://secure/d/moved") == data + b"more"
        assert "ContentEncoding" not in stored
        assert stored.get("SSECustomerAlgorithm") == extra.get("SSECustomerAlgorithm")
    env.rmtree("s3://secure/d")


@pytest.mark.parametrize("variable", ["S3_CA_FILE", "AWS_CA_BUNDLE"])
def test_the_certificate_is_checked(tls, monkeypatch, variable):
    with pytest.raises(errors.FailedPreconditionError, match="ca_file"):
        env_with(tls[0]).exists("s3://secure/k")
    monkeypatch.setenv(variable, tls[1] + ".absent")
    with pytest.raises(errors.InvalidArgumentError, match=r"\.absent"):
        env_with(tls[0]).exists("s3://secure/k")
    monkeypatch.setenv(variable, tls[1])
    assert env_with(tls[0].removeprefix("https://")).isdir("s3://secure")


@pytest.mark.parametrize("used_before", ["never", "before-import", "after-import"])
def test_a_users_mock_is_not_bypassed(minio_bucket, used_before):
    b = minio_bucket
    script = """
        uri, used_before = args
        if used_before == "before-import":
            tfio_fs.read_bytes(uri)
        import boto3, moto
        if used_before == "after-import":
            tfio_fs.read_bytes(uri)
        with moto.mock_aws():
            boto3.client("s3").create_bucket(Bucket=uri.split("/")[2])
            for data in (bytes(6 << 20), b"mocked"):
                tfio_fs.write_bytes(uri, data)
                assert tfio_fs.read_bytes(uri) == data
        print(tfio_fs.read_bytes(uri).decode())
    """
    out, _ = run(
        script, b.put("k", b"real"), used_before, bucket=b, MOTO_S3_CUSTOM_ENDPOINTS=b.proxy.url
    )
    assert out == "real\n"
    assert set(methods(b)) == {"GET"}


@pytest.mark.parametrize("ending", ["", "\n"], ids=["wrong", "line-break"])
def test_secrets_reach_no_message_log_or_repr(b, caplog, ending):
    caplog.set_level(logging.DEBUG, "tfio_fs")
    hidden = "hush" * 8
    extra = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": hidden}
    shown = []
    for settings in ({}, {"upload_args": extra}):
        env = b.new_env({"credentials": ("id", hidden, hidden + ending), **settings})
        shown += [repr(env), repr(env.get_filesystem("s3")), repr(vars(env.get_filesystem("s3")))]
        for call in each_call(env, b.uri):
            with pytest.raises((PermissionError, errors.InvalidArgumentError)) as caught:
                call()
            shown += [repr(caught.value), *traceback.format_exception(caught.value)]
    assert "S3FileSystem" in caplog.text
    assert hidden not in "".join(shown) + caplog.text


def test_an_endpoint_with_no_scheme_means_tls_and_the_error_says_so(s3):
    env = tfio_fs.Env(timeout=0.5)
    bare = tfio_fs.S3FileSystem(s3.endpoint.removeprefix("http://"))
    env.register_scheme("s3", bare, replace=True)
    with pytest.raises(errors.UnavailableError, match="start its address with http://"):
        env.read_bytes(f"{s3.uri}/k")


def test_a_password_in_the_endpoint_is_refused_unseen(monkeypatch):
    endpoint = "http://me:hush@127.0.0.1:9"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    for call in (
        lambda: tfio_fs.S3FileSystem(endpoint),
        lambda: tfio_fs.Env().exists("s3://bucket/k"),
    ):
        with pytest.raises(errors.InvalidArgumentError, match="cannot hold keys") as caught:
            call()
        assert "hush" not in "".join(traceback.format_exception(caught.value))
