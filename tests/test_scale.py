"""Huge objects, deep and wide trees, and hard patterns."""

import os
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from support.faultproxy import xml
from support.scenes import MIB, noise, page, run, sent

import tfio_fs
from tfio_fs import errors

pytestmark = pytest.mark.slow

GIB = 1 << 30
LIMIT = 10_000 * 5 * GIB


def part_sizes(size=None, **settings):
    upload = tfio_fs.S3FileSystem(**settings).open_upload("/bucket/k", "w", None, size)
    with pytest.raises(errors.ResourceExhaustedError, match="part_size"):
        upload.part_size(10_000)
    return [upload.part_size(index) for index in range(10_000)]


def parts_sent(bucket):
    found = [(re.search(r"partNumber=(\d+)", r.target), r.request_bytes) for r in bucket.requests]
    return [size for _, size in sorted((int(match[1]), size) for match, size in found if match)]


def test_parts_of_a_stream_are_equal_for_50_gib_and_then_grow():
    sizes = part_sizes()
    assert sizes == sorted(sizes)
    assert sizes[: 50 * GIB // sizes[0]] == [8 * MIB] * 6400
    assert (sizes[-1], sum(sizes)) == (5 * GIB, 10_902_400 * MIB)


@pytest.mark.parametrize("size", [6 * MIB, 50_000 * MIB + 1, 5 << 40, LIMIT])
def test_a_known_size_fits_up_to_the_limit(size):
    sizes = part_sizes(size)
    assert sum(sizes) >= size and 5 * MIB <= min(sizes) <= max(sizes) <= 5 * GIB


def test_what_cannot_fit_is_refused_at_the_start():
    assert sum(part_sizes(part_size="5GiB")) == LIMIT
    for size, part_size in ((LIMIT + 1, None), (50_000 * MIB + 1, "5MiB")):
        with pytest.raises(errors.ResourceExhaustedError, match="do not fit"):
            tfio_fs.S3FileSystem(part_size=part_size).open_upload("/bucket/k", "w", None, size)


@pytest.mark.parametrize("size", [6 * MIB, 33 * MIB], ids=["in-memory", "spooled"])
def test_fixed_parts_are_equal_but_the_last(s3, size):
    data = noise(2 * size + 3)
    with s3.new_env({"part_size": size}).open(f"{s3.uri}/k", "wb") as f:
        f.write(data)
    assert parts_sent(s3) == [size, size, 3]
    assert s3.get("k") == data


def test_fixed_parts_stay_equal_in_an_append(s3):
    data = noise(16 * MIB)
    with s3.new_env({"part_size": "5MiB"}).open(s3.put("k", data[: 7 * MIB]), "ab") as f:
        f.write(data[7 * MIB :])
    assert parts_sent(s3) == [0, 5 * MIB, 5 * MIB, MIB]
    assert s3.get("k") == data


def test_a_copy_over_5_gib_is_multipart_and_keeps_metadata(moto_bucket):
    m, size = moto_bucket, 6 * GIB + 1
    source = m.put("source", b"x", ContentType="text/csv", Metadata={"owner": "me"})
    m.proxy.rewrite(
        lambda _, r: r.set("Content-Length", size), method="HEAD", contains="source", times=None
    )
    m.proxy.answer(xml("CopyPartResult", '<ETag>"p"</ETag>'), method="PUT", times=None)
    m.proxy.answer(xml("CompleteMultipartUploadResult", '<ETag>"e"</ETag>'), method="POST", nth=2)
    m.env.copy(source, f"{m.uri}/target")
    create, _ = (r.headers for r in m.requests if r.method == "POST")
    assert (create["content-type"], create["x-amz-meta-owner"]) == ("text/csv", "me")
    parts, end = [r.headers for r in m.requests if r.method == "PUT"], 0
    assert all("x-amz-copy-source-if-match" in part for part in parts)
    spans = (map(int, re.findall(r"\d+", part["x-amz-copy-source-range"])) for part in parts)
    for first, last in sorted(map(tuple, spans)):
        assert first == end and 5 * MIB <= last + 1 - first <= 5 * GIB
        end = last + 1
    assert end == size
    assert sent(m) + m.bytes_served < 10_000


def test_appending_does_not_resend_a_large_object(minio_bucket):
    b, data = minio_bucket, noise(6 * MIB)
    with b.env.open(b.put("k", data), "ab") as f:
        for n in range(100):
            f.write(bytes([n]))
            f.flush()
    assert b.get("k") == data + bytes(range(100))
    assert sent(b) + b.bytes_served < MIB
    assert len(b.requests) == 1 + 5 * 100 + 9  # the last are for learning that conditions work


@pytest.mark.timeout(120)
@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_a_tree_1500_deep(tmp_path, scheme):
    env, root, chain = tfio_fs.Env(), f"{scheme}://{tmp_path}", "/d" * 1500
    try:
        env.makedirs(f"{root}/a{chain}")
        env.write_bytes(f"{root}/a{chain}/f", b"x")
        env.copytree(f"{root}/a", "memory://copy")
        env.move("memory://copy", f"{root}/b")
        assert env.glob(f"{root}/**/f") == [f"{root}/{top}{chain}/f" for top in "ab"]
        for topdown in (True, False):
            assert sum(1 for _ in env.walk(f"{root}/b", topdown)) == 1501
    finally:
        env.rmtree(root)
    assert not env.exists(root)


def test_the_deepest_key_is_walked_in_one_request(moto_bucket):
    m = moto_bucket
    m.put("d/" * 511 + "f")
    assert sum(1 for _ in m.env.walk(m.uri)) == 512
    assert len(m.requests) == 1


@pytest.mark.timeout(120)
def test_100000_entries_in_memory():
    env, names = tfio_fs.Env(), [f"{n:06}" for n in range(100_000)]
    env.mkdir("memory://d")
    for name in names:
        env.write_bytes(f"memory://d/{name}", b"")
    assert env.listdir("memory://d") == next(env.walk("memory://d"))[2] == names
    assert len(env.glob("memory://d/*7")) == 10_000
    env.rmtree("memory://d")
    assert not env.exists("memory://d")


@pytest.mark.timeout(120)
def test_100000_entries_on_disk(tmp_path):
    for n in range(100_000):
        if n % 1000:  # a link is far cheaper to make than a file
            os.link(f"{tmp_path}/{n - n % 1000}", f"{tmp_path}/{n}")
        else:
            (tmp_path / str(n)).touch()
    assert len(tfio_fs.listdir(tmp_path)) == len(tfio_fs.glob(f"{tmp_path}/**")) == 100_000
    tfio_fs.rmtree(tmp_path)
    assert not tmp_path.exists()


def test_100000_entries_on_s3_take_a_request_per_thousand(s3):
    def serve(record):
        n = int(parse_qs(urlsplit(record.target).query).get("continuation-token", [0])[0])
        return page((f"d/{i}" for i in range(n, n + 1000)), n + 1000 if n < 99_000 else None)

    listings = s3.proxy.answer(serve, method="GET", times=None)
    deletes = s3.proxy.answer(xml("DeleteResult", ""), method="POST", times=None)
    assert len(s3.env.listdir(f"{s3.uri}/d")) == 100_000
    assert listings.fired == 100
    s3.env.rmtree(f"{s3.uri}/d")
    assert (listings.fired, deletes.fired) == (200, 100)


def test_30_stars(tmp_path):
    """In another process, since a regular expression that backtracks cannot be interrupted."""
    (deep := tmp_path.joinpath(*"a" * 60)).mkdir(parents=True)
    (deep / ("a" * 250)).touch()
    script = """
        for stars in ("**/" + "*a" * 29, "**/a/" * 29):
            for end in ("*b", "*"):
                print(len(tfio_fs.glob(f"{args[0]}/{stars}{end}")))
    """
    assert run(script, tmp_path)[0].split() == ["0", "1", "0", "32"]


def test_limits_on_length():
    env = tfio_fs.Env()
    longest = "memory://" + "a" * (32_768 - 9)
    assert not env.exists(longest)
    assert env.glob("memory://" + "?" * 1024) == []
    for call, text in (
        (env.exists, longest),
        (env.glob, longest),
        (env.glob, "memory://" + "?" * 1024),
    ):
        with pytest.raises(errors.InvalidArgumentError, match="longer than"):
            call(text + "a")
