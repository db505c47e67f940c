"""Servers that differ from AWS, each played by a script in front of a real one."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest
from support.faultproxy import Response, error, xml
from support.scenes import (  # noqa: F401
    MIB,
    methods,
    noise,
    on_minio,
    on_moto,
    page,
    run,
    write,
)

import tfio_fs
from tfio_fs import errors

LARGE = noise(17 * MIB)
COMPLETE = {"method": "POST", "contains": "uploadId"}


def query(record):
    return {k: v[0] for k, v in parse_qs(urlsplit(record.target).query, True).items()}


@pytest.fixture
def deaf(m):
    """Like Garage, it ignores the conditions of a write."""
    m.proxy.drop_headers = lambda record: (
        ["if-match", "if-none-match"] if record.method in ("PUT", "POST") else []
    )
    return m


@pytest.mark.parametrize("data", [b"new", LARGE], ids=["small", "large"])
def test_where_conditions_are_ignored_nothing_is_replaced(deaf, data):
    uri = deaf.put("k", b"old")
    for _ in range(2 if data is LARGE else 6):
        with pytest.raises(errors.AlreadyExistsError):
            deaf.env.write_bytes(uri, data, overwrite=False)
    with pytest.raises(errors.UnimplementedError, match="ignores conditions"):
        deaf.env.write_bytes(uri, data, if_version=deaf.env.stat(uri).version)
    for mode in ("ab", "r+b", "a+b"):
        with pytest.raises(errors.UnimplementedError, match="ignores conditions"):
            deaf.env.open(uri, mode, if_version=deaf.env.stat(uri).version)
    assert (deaf.keys(), deaf.get("k")) == (["k"], b"old")


def test_where_conditions_are_ignored_racing_appends_are_kept_or_refused(deaf):
    uri = deaf.put("k")

    def append(n):
        try:
            return write(deaf.env, uri, b"%d" % n, "ab") or b"%d" % n
        except errors.AbortedError:
            return b""

    with ThreadPoolExecutor(8) as pool:
        kept = b"".join(pool.map(append, range(8)))
    assert kept and sorted(deaf.get("k")) == sorted(kept)


@pytest.mark.parametrize("code", ["ThrottlingException", "RequestTimeout", "RequestThrottled"])
def test_what_botocore_retries_is_retried(b, code):
    rule = b.proxy.answer(error(400, code), times=2)
    b.env.write_bytes(f"{b.uri}/k", b"new")
    assert (rule.fired, b.get("k")) == (2, b"new")


def test_a_conflict_on_complete_is_not_taken_for_an_existing_file(b):
    b.proxy.answer(error(409, "ConditionalRequestConflict"), **COMPLETE)
    b.proxy.answer(error(404, "NoSuchUpload"), **COMPLETE, nth=2)  # a conflict ends the upload
    with pytest.raises(errors.AbortedError):
        b.env.write_bytes(f"{b.uri}/k", LARGE, overwrite=False)
    assert b.keys() == b.uploads("k") == []


@pytest.mark.parametrize("server", ["ceph", "seaweedfs"])
@pytest.mark.parametrize("data", [b"old", LARGE], ids=["small", "large"])
def test_a_412_for_an_unchanged_etag(b, server, data):
    def refuse(record):
        tags = [record.headers.get("x-amz-copy-source-if-match", "")]
        if server == "ceph":
            tags.append(record.headers.get("if-match", "") * (record.method != "GET"))
        wrong = any('"' in tag if server == "ceph" else tag for tag in tags)
        return error(412, "PreconditionFailed") if wrong else None

    b.proxy.answer(refuse, times=None)
    write(b.env, b.put("k", data), b"more", "ab")
    b.env.copy(f"{b.uri}/k", f"{b.uri}/copy")
    b.env.rename(f"{b.uri}/copy", f"{b.uri}/moved")
    assert (b.keys(), b.get("moved")) == (["k", "moved"], data + b"more")


def test_without_batch_deletes_keys_go_one_by_one(b):
    for n in range(5):
        b.put(f"d/{n}")
    rule = b.proxy.answer(error(400, "NotImplemented"), contains="?delete", times=None)
    b.env.rmtree(f"{b.uri}/d")
    assert rule.fired and b.keys() == []


def part_sizes(bucket):
    """Of the parts so far, in order, whether sent or copied."""
    sizes = {}
    for record in bucket.requests:
        if number := query(record).get("partNumber"):
            span = re.findall(r"\d+", record.headers.get("x-amz-copy-source-range", ""))
            sizes[int(number)] = int(span[1]) - int(span[0]) + 1 if span else record.request_bytes
    return [sizes[number] for number in sorted(sizes)]


@pytest.mark.parametrize(("old", "added"), [(6, 6), (21, 1), (6, 20), (0, 42)])
def test_parts_are_equal_as_r2_demands(b, old, added):
    write(b.env, b.put("k", bytes(old * MIB)), bytes(added * MIB), "ab")
    *equal, last = part_sizes(b)
    assert len(set(equal)) == 1 and last <= equal[0]
    assert sum(equal) + last == b.env.getsize(f"{b.uri}/k") == (old + added) * MIB


def test_a_directory_bucket_takes_only_whole_prefixes_and_no_md5(m):
    def refuse(record):
        if "content-md5" in record.headers:
            return error(501, "NotImplemented")
        if "list-type" in query(record) and query(record)["prefix"][-1:] not in ("", "/"):
            return error(400, "InvalidRequest")

    m.proxy.answer(refuse, times=None)
    uris = [m.put(f"d/{name}", LARGE[: 6 * MIB]) for name in ("part-0", "part-1", "other")]
    assert m.env.glob(f"{m.uri}/d/part-*") == uris[:2]
    write(m.env, uris[0], LARGE, "ab")
    assert m.get("d/part-0") == LARGE[: 6 * MIB] + LARGE
    m.env.rmtree(f"{m.uri}/d")
    assert m.keys() == []


def test_an_access_point_stands_for_a_bucket(m, monkeypatch):
    monkeypatch.setenv("http_proxy", m.proxy.url)
    monkeypatch.setenv("no_proxy", "")
    env = tfio_fs.Env()
    env.register_scheme("s3", tfio_fs.S3FileSystem("http://s3.invalid"), replace=True)
    m.proxy.answer(Response(200, [("ETag", '"e"')]), times=None)
    env.write_bytes("s3://arn:aws:s3:us-east-1:123456789012:accesspoint/team/d/k", b"data")
    assert [r.target for r in m.requests] == ["http://team-123456789012.s3.invalid/d/k"]


def test_keys_that_come_expired_or_not_at_all_are_unauthenticated(m, monkeypatch, tmp_path):
    keys = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "s"}
    (tmp_path / "keys").write_text(json.dumps(keys | {"Expiration": "2001-01-01T00:00:00Z"}))
    (tmp_path / "config").write_text(
        f"[profile expired]\ncredential_process = cat {tmp_path}/keys\n"
        "[profile sso]\nsso_start_url = https://sso.invalid\nsso_region = us-east-1\n"
        "sso_account_id = 1\nsso_role_name = r\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for profile in ("expired", "sso"):
        with pytest.raises(errors.UnauthenticatedError):
            m.new_env({"profile": profile}).read_bytes(f"{m.uri}/k")
    assert m.requests == []


def test_a_rename_keeps_the_kms_key_and_the_storage_class(m):
    kept = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "k1", "StorageClass": "STANDARD_IA"}
    m.env.rename(m.put("old", b"data", **kept), f"{m.uri}/new")
    [copy] = [record.headers for record in m.requests if record.method == "PUT"]
    assert copy["x-amz-server-side-encryption-aws-kms-key-id"] == "k1"
    assert m.admin.head_object(Bucket=m.name, Key="new").items() >= kept.items()


def test_flushes_of_a_large_append_use_the_envs_threads(b):
    script = """
        tfio_fs.configure(threads=2)
        with tfio_fs.open(args[0], "ab") as f:
            for _ in range(8):
                f.write(b"line")
                f.flush()
            print(len(sys._current_frames()))
    """
    assert int(run(script, b.put("k", LARGE), bucket=b)[0]) <= 5
    assert b.get("k") == LARGE + b"line" * 8


@pytest.mark.parametrize("status", [503, 429])
def test_rmtree_slows_down_when_told_and_finishes(m, status):
    pages, rate, lock = 16, 20, threading.Lock()
    deleted, last = [], 0.0

    def listing(record):
        n = int(query(record).get("continuation-token", 0))
        keys = [f"d/{n:02}{i:03}" for i in range(1000)]
        return page(keys, n + 1 if n + 1 < pages else None)

    def delete(record):
        nonlocal last
        with lock:
            if time.monotonic() - last < 1 / rate:
                return error(status, "SlowDown")
            last = time.monotonic()
            deleted.append(record)
        return xml("DeleteResult", "")

    m.proxy.answer(listing, contains="list-type", times=None)
    m.proxy.answer(delete, contains="?delete", times=None)
    m.env.rmtree(f"{m.uri}/d/")
    assert len({record.headers["content-md5"] for record in deleted}) == pages
    assert methods(m).count("POST") < 5 * pages


@pytest.mark.parametrize("scheme", ["s3a", "s3n", "S3"])
def test_hadoops_schemes_are_s3(b, scheme):
    b.env.write_bytes(uri := f"{scheme}://{b.name}/d/k", b"data")
    assert b.env.glob(f"{scheme}://{b.name}/*/k") == [uri]
    b.env.rename(uri, f"{b.uri}/moved")
    assert b.get("moved") == b"data"
    assert "x-amz-copy-source" in [r.headers for r in b.requests if r.method == "PUT"][-1]
