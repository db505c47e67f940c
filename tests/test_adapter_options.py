"""s3fs's storage_options, the TFIO_FS_S3_ variables, and what equal or different ones share."""

import gc
import json
import logging
import os
import pickle
import subprocess
import sys
import traceback

import botocore
import botocore.session
import fsspec
import pytest
import trustme
from support.faultproxy import Fault, FaultProxy, error

import tfio_fs
from tfio_fs import errors
from tfio_fs.testing import servers

KEY, SECRET = servers.KEYS
HIDDEN = "hunter2-hunter2-hunter2-hunter2-"
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "team"}


def adapter(bucket, **options):
    return tfio_fs.as_fsspec("s3", bucket.env, **options)


#: Options, a header, and what it then holds.
SENT = [
    ({"key": "k", "secret": "s"}, "authorization", "Credential=k/"),
    ({"username": "k", "password": 123}, "authorization", "Credential=k/"),
    ({"key": "k", "secret": "s", "token": "t"}, "x-amz-security-token", "t"),
    (
        {"client_kwargs": {"aws_access_key_id": "k", "aws_secret_access_key": "s"}},
        "authorization",
        "Credential=k/",
    ),
    ({"profile": "other"}, "authorization", "Credential=from-profile/"),
    ({"anon": "False", "key": None}, "authorization", f"Credential={KEY}/"),
    ({"anon": True, "key": "k", "secret": "s"}, "authorization", None),
    ({"client_kwargs": {"region_name": "eu-west-3"}}, "authorization", "/eu-west-3/"),
    ({"config_kwargs": {"region_name": "eu-west-3"}}, "authorization", "/eu-west-3/"),
    ({"config_kwargs": {"user_agent_extra": "team/1"}}, "user-agent", "team/1"),
    ({"config_kwargs": {"request_checksum_calculation": "when_required"}}, "content-md5", "="),
    ({"requester_pays": True}, "x-amz-request-payer", "requester"),
    ({"s3_additional_kwargs": {"RequestPayer": "requester"}}, "x-amz-request-payer", "req"),
    (
        {"s3_additional_kwargs": {"ExpectedBucketOwner": "1"}},
        "x-amz-expected-bucket-owner",
        "1",
    ),
    ({"s3_additional_kwargs": {"acl": "private"}}, "x-amz-acl", "private"),
    ({"s3_additional_kwargs": KMS}, "x-amz-server-side-encryption-aws-kms-key-id", "team"),
]


def test_each_option_reaches_the_request(moto_bucket, tmp_path, monkeypatch):
    profiles = tmp_path / "credentials"
    profiles.write_text("[other]\naws_access_key_id=from-profile\naws_secret_access_key=s\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profiles))
    for i, (options, header, expected) in enumerate(SENT):
        moto_bucket.proxy.clear()
        pickle.loads(pickle.dumps(adapter(moto_bucket, **options))).touch(f"{moto_bucket.uri}/{i}")
        (sent,) = [request.headers for request in moto_bucket.requests]
        assert expected in sent.get(header, "") if expected else header not in sent, options


def test_options_go_on_top_of_the_registered_filesystem(moto_bucket):
    own = {"upload_args": KMS, "buckets": {moto_bucket.name: {"anonymous": True}}}
    more = {"key": "k", "secret": "s", "s3_additional_kwargs": {"CacheControl": "no-cache"}}
    tfio_fs.as_fsspec("s3", moto_bucket.new_env(own), **more).pipe(f"{moto_bucket.uri}/f", b"x")
    sent = moto_bucket.requests[0].headers
    assert (sent["x-amz-server-side-encryption"], sent["cache-control"]) == ("aws:kms", "no-cache")
    assert "Credential=k/" in sent["authorization"]


def test_the_endpoint(s3, monkeypatch):
    uri, env = s3.put("f", b"data"), tfio_fs.Env()
    for options in [
        {"endpoint_url": s3.endpoint},
        {"client_kwargs": {"endpoint_url": s3.endpoint}},
    ]:
        assert tfio_fs.as_fsspec("s3", env, **options).cat(uri) == b"data"
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3.endpoint})
    assert tfio_fs.as_fsspec("s3a", env).cat([uri, uri.replace("s3:", "s3a:")]) == {
        uri[5:]: b"data"
    }


def test_retries_proxies_and_signatures(s3):
    uri = s3.put("f", b"data")
    rule = s3.proxy.add(Fault.ERROR_500, times=None)
    with pytest.raises(errors.UnavailableError):
        adapter(s3, config_kwargs={"retries": {"max_attempts": 1}}).cat(uri)
    assert rule.fired == 2
    s3.proxy.clear()
    assert adapter(s3, config_kwargs={"proxies": {"http": s3.proxy.url}}).cat(uri) == b"data"
    assert [request.as_proxy for request in s3.requests] == [True]
    adapter(s3, config_kwargs={"signature_version": botocore.UNSIGNED}).cat([uri], on_error="omit")
    assert "authorization" not in s3.requests[-1].headers


def test_addressing_style(s3):
    """Only the proxy is connected to, and it answers by itself."""
    s3.proxy.answer(error(404, "NoSuchKey"), times=None)
    config = {"proxies": {"http": s3.proxy.url}, "s3": {"addressing_style": "virtual"}}
    assert not adapter(s3, endpoint_url="http://localhost:9", config_kwargs=config).isfile("abc/f")
    assert [request.headers["host"] for request in s3.requests] == ["abc.localhost:9"]


def test_fixed_upload_size(s3):
    fs = adapter(s3, fixed_upload_size=True, default_block_size=6 << 20)
    with fs.open(f"{s3.uri}/f", "wb") as file:
        file.write(bytes(13 << 20))
    parts = [request.request_bytes for request in s3.requests if request.method == "PUT"]
    assert sorted(parts) == [1 << 20, 6 << 20, 6 << 20]


def test_tls_and_a_customers_key(minio, tmp_path):
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    leaf.private_key_pem.write_to_path(tmp_path / "private.key")
    leaf.cert_chain_pems[0].write_to_path(tmp_path / "public.crt")
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "authority.pem"))
    key, env = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": HIDDEN}, tfio_fs.Env()
    with servers.minio(certs=str(tmp_path)) as endpoint:
        servers.admin(endpoint, verify=ca_file).create_bucket(Bucket="secure")
        trusting, careless, strict = (
            tfio_fs.as_fsspec("s3", env, endpoint_url=endpoint, client_kwargs={"verify": verify})
            for verify in (ca_file, False, True)
        )
        trusting.pipe("secure/f", b"data", **key)
        assert trusting.cat("secure/f", **key) == careless.open("secure/f", **key).read() == b"data"
        trusting.get("secure/f", str(tmp_path / "f"), **key)
        assert (tmp_path / "f").read_bytes() == b"data"
        with pytest.raises(errors.InvalidArgumentError):  # though its blocks are in the cache
            trusting.cat("secure/f")
        with pytest.raises(errors.FailedPreconditionError, match="certificate"):
            strict.ls("secure")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"sesion": HIDDEN}, "sesion"),
        ({"session": object()}, "session"),
        ({"secret": HIDDEN}, "key"),
        ({"anon": HIDDEN}, "anon"),
        ({"client_kwargs": HIDDEN}, "client_kwargs"),
        ({"client_kwargs": {"api_version": HIDDEN}}, "api_version"),
        ({"config_kwargs": {"client_cert": HIDDEN}}, "client_cert"),
        ({"config_kwargs": {"signature_version": "s3"}}, "signature_version"),
        ({"config_kwargs": {"s3": {"payload_signing_enabled": True}}}, "payload_signing_enabled"),
        ({"s3_additional_kwargs": {"CopySourceSSECustomerKey": HIDDEN}}, "CopySourceSSE"),
        ({"endpoint_url": f"http://k:{HIDDEN}@127.0.0.1:9"}, "endpoint"),
    ],
)
def test_anything_else_is_refused_by_name(options, named):
    with pytest.raises(errors.InvalidArgumentError, match=named) as caught:
        tfio_fs.as_fsspec("s3", tfio_fs.Env(), **options)
    assert HIDDEN not in "".join(traceback.format_exception(caught.value))


def test_equal_options_share_blocks_and_a_session(s3):
    uri, keys = s3.put("f", bytes(100_000)), {"key": KEY, "secret": SECRET}
    hints = {"default_block_size": 1, "use_listings_cache": False, "use_ssl": False}
    hints["config_kwargs"] = {"max_pool_connections": 50, "read_timeout": 5}
    same = {"client_kwargs": {"aws_secret_access_key": SECRET, "aws_access_key_id": KEY}}
    for options in (keys, keys | hints, same):
        adapter(s3, **options).cat(uri)
    assert s3.bytes_served == 100_000
    s3.env.read_bytes(uri)
    adapter(s3, anon=False, **hints).cat(uri)
    assert s3.bytes_served == 200_000


@pytest.mark.parametrize("other", [{"anon": True}, {"key": KEY, "secret": "wrong"}])
def test_other_credentials_see_nothing_that_is_cached(minio_bucket, tmp_path, other):
    env = minio_bucket.new_env(cache_dir=tmp_path, metadata_ttl=600)
    uri, mine = minio_bucket.put("d/f", b"data"), {"key": KEY, "secret": SECRET}
    for method, path in [("cat", uri), ("open", uri), ("info", uri), ("ls", uri[:-2])]:
        for allowed in ({}, mine):
            getattr(tfio_fs.as_fsspec("s3", env, **allowed), method)(path)
        with pytest.raises(PermissionError):
            getattr(tfio_fs.as_fsspec("s3", env, **other), method)(path)


def test_an_adapter_follows_its_env(s3):
    uri, env = s3.put("f", b"data"), tfio_fs.Env()
    fs = tfio_fs.as_fsspec("s3", env, key=KEY, secret=SECRET)
    env.register_scheme("s3", tfio_fs.S3FileSystem(s3.endpoint), replace=True)
    assert fs.cat(uri) == b"data"
    env.configure(threads=3)
    assert fs.cat(uri) == b"data" and env.cache_stats() == fs.env.cache_stats()
    assert fs.env.settings.threads == 3


def count(cls):
    gc.collect()
    return sum(type(each) is cls for each in gc.get_objects())


def test_many_distinct_options_and_keywords_are_not_all_kept(moto_bucket):
    uri, env = moto_bucket.put("f", b"data"), moto_bucket.env
    tfio_fs.register_with_fsspec("s3n", env=env)
    sessions, envs = count(botocore.session.Session), count(tfio_fs.Env)
    descriptors = len(os.listdir("/proc/self/fd"))
    fs = fsspec.filesystem("s3n")
    for i in range(80):
        fs.pipe(f"{moto_bucket.uri}/g", b"", Tagging=f"n={i}", Metadata={"n": str(i)})
    assert count(botocore.session.Session) - sessions <= 1
    assert count(tfio_fs.Env) - envs <= 64
    for i in range(40):
        assert fsspec.filesystem("s3n", key=f"k{i}", secret="s").cat(uri) == b"data"
    assert count(botocore.session.Session) - sessions <= 33
    assert count(type(fs)) == 1
    assert len(os.listdir("/proc/self/fd")) - descriptors <= 8


def test_secrets_are_never_shown(minio_bucket, caplog):
    caplog.set_level(logging.DEBUG, "tfio_fs")
    key = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": HIDDEN}
    fs = adapter(minio_bucket, key="k", secret=HIDDEN, token=HIDDEN, s3_additional_kwargs=key)
    path, shown = f"{minio_bucket.name}/f", []
    for call in [
        lambda: fs.cat(path),
        lambda: fs.get_tags(path),
        lambda: fs.pipe(path, b"", SSECustomerKey=HIDDEN + "é", SSECustomerKeyMD5="x"),
        lambda: fs.url(path, ResponseContentType=[HIDDEN]),
    ]:
        with pytest.raises(OSError) as caught:
            call()
        shown += traceback.format_exception(caught.value)
    shown += [fs, fs.env, fs.env.get_filesystem("s3"), fs.__dask_tokenize__(), caplog.text]
    assert caplog.text and HIDDEN not in repr(shown)


def test_tokens_tell_options_and_envs_apart():
    env = tfio_fs.Env()
    one, same, other = (tfio_fs.as_fsspec("s3", env, key="k", secret=s) for s in "aab")
    elsewhere = tfio_fs.as_fsspec("s3", tfio_fs.Env(), key="k", secret="a")
    assert one == same == pickle.loads(pickle.dumps(one))
    assert len({fs.__dask_tokenize__() for fs in (one, same, other, elsewhere)}) == 3


def test_json():
    fs = tfio_fs.as_fsspec("s3", key="k", secret=HIDDEN)
    assert fsspec.AbstractFileSystem.from_json(fs.to_json()) == fs
    assert HIDDEN not in fs.to_json(include_password=False)
    with pytest.raises(NotImplementedError, match="pickle"):
        tfio_fs.as_fsspec("s3", tfio_fs.Env()).to_json()


def test_a_pickle_carries_its_options_to_a_new_process(moto_bucket):
    options = {"endpoint_url": moto_bucket.proxy.url, "s3_additional_kwargs": KMS}
    fs, uri = tfio_fs.as_fsspec("s3", key="k", secret="s", **options), moto_bucket.put("f", b"data")
    program = "import pickle, sys; fs, f, p = pickle.load(sys.stdin.buffer); fs.pipe(p, f.read())"
    pickled = pickle.dumps((fs, fs.open(uri), f"{uri}2"))
    subprocess.run([sys.executable, "-c", program], input=pickled, check=True)
    assert moto_bucket.get("f2") == b"data"
    assert all("Credential=k/" in each.headers["authorization"] for each in moto_bucket.requests)
    assert moto_bucket.requests[-1].headers["x-amz-server-side-encryption"] == "aws:kms"


def test_variables_reach_the_command(moto_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("TFIO_FS_S3_ENDPOINT", moto_bucket.proxy.url)
    monkeypatch.setenv("TFIO_FS_S3_UPLOAD_ARGS", json.dumps(KMS))
    monkeypatch.setenv("TFIO_FS_S3_CREDENTIALS", '["k", "s"]')
    monkeypatch.setenv(
        "TFIO_FS_S3_BUCKETS", json.dumps({moto_bucket.name: {"region": "eu-west-3"}})
    )
    monkeypatch.setenv("TFIO_FS_S3_REQUESTER_PAYS", "true")
    monkeypatch.setenv("TFIO_FS_S3_PROFILE", "")
    (tmp_path / "f").write_text("data")
    command = [sys.executable, "-m", "tfio_fs", "cp", tmp_path / "f", f"{moto_bucket.uri}/f"]
    subprocess.run(command, check=True)
    sent = moto_bucket.requests[-1].headers
    assert sent["x-amz-server-side-encryption-aws-kms-key-id"] == "team"
    assert "Credential=k/" in sent["authorization"] and "/eu-west-3/" in sent["authorization"]
    assert sent["x-amz-request-payer"] == "requester"


def test_arguments_win_over_variables(moto_bucket, monkeypatch):
    with FaultProxy(moto_bucket.endpoint) as unused:
        monkeypatch.setenv("TFIO_FS_S3_ENDPOINT", unused.url)
        monkeypatch.setenv("TFIO_FS_S3_ANONYMOUS", "1")
        monkeypatch.setenv("TFIO_FS_S3_REQUESTER_PAYS", "1")
        monkeypatch.setenv("TFIO_FS_S3_UPLOAD_ARGS", json.dumps(KMS))
        own = {
            "credentials": ("k", "s"),
            "requester_pays": False,
            "upload_args": {"ACL": "private"},
        }
        moto_bucket.new_env(own).write_bytes(f"{moto_bucket.uri}/f", b"")
    sent = moto_bucket.requests[0].headers
    assert "Credential=k/" in sent["authorization"] and "x-amz-request-payer" not in sent
    assert (sent["x-amz-acl"], sent["x-amz-server-side-encryption"]) == ("private", "aws:kms")


@pytest.mark.parametrize("name", ["UPLOAD_ARG", "UPLOAD_ARGS", "CREDENTIALS", "ANONYMOUS"])
def test_a_bad_variable_is_refused_without_its_value(monkeypatch, name):
    monkeypatch.setenv(f"TFIO_FS_S3_{name}", f"{{'SSECustomerKey': '{HIDDEN}'}}")
    with pytest.raises(errors.InvalidArgumentError, match=f"TFIO_FS_S3_{name} ") as caught:
        tfio_fs.Env().exists("s3://bucket/key")
    assert HIDDEN not in "".join(traceback.format_exception(caught.value))
