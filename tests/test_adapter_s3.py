"""s3fs's keywords, results and costs. tests/clients compares them with s3fs itself."""

import io
import urllib.request
from datetime import datetime

import fsspec
import pytest
from fsspec.callbacks import Callback

import tfio_fs
from tfio_fs import errors

MIB = 1 << 20
STORED = {
    "ServerSideEncryption": "aws:kms",
    "SSEKMSKeyId": "team",
    "ContentType": "text/x-mine",
    "Metadata": {"owner": "me"},
    "StorageClass": "STANDARD_IA",
    "CacheControl": "no-cache",
}


@pytest.fixture
def fs(s3):
    return tfio_fs.as_fsspec("s3", s3.env)


@pytest.fixture
def old(s3):
    """The first of the two versions of `d/f`."""
    s3.admin.put_bucket_versioning(Bucket=s3.name, VersioningConfiguration={"Status": "Enabled"})
    version_id = s3.admin.put_object(Bucket=s3.name, Key="d/f", Body=b"old")["VersionId"]
    s3.put("d/f", b"newer")
    return version_id


def through_open(fs, local, path, mode="wb", **keywords):
    with fs.open(path, mode, **keywords) as file:
        file.write(local.read_bytes())


def in_transaction(fs, local, path, **keywords):
    with fs.transaction:
        fs.put(str(local), path, **keywords)
        assert not fs.exists(path)


def from_a_key(method):
    def write(fs, local, path, **keywords):
        fs.put_file(local, f"{path}-source")
        getattr(fs, method)(f"{path}-source", path, **keywords)

    return write


WRITES = {
    "open": through_open,
    "append": lambda *args, **kw: through_open(*args, "ab", **kw),
    "pipe": lambda fs, local, path, **kw: fs.pipe({path: local.read_bytes()}, **kw),
    "pipe_file": lambda fs, local, path, **kw: fs.pipe_file(path, data=local.read_bytes(), **kw),
    "write_text": lambda fs, local, path, **kw: fs.write_text(path, local.read_text(), **kw),
    "put": lambda fs, local, path, **kw: fs.put(str(local), path, **kw),
    "put_file": lambda fs, local, path, **kw: fs.put_file(local, path, **kw),
    "transaction": in_transaction,
    **{method: from_a_key(method) for method in ("copy", "cp_file", "mv")},
}


def test_every_write_is_stored_as_its_keywords_say(moto_bucket, tmp_path):
    fs, keywords = tfio_fs.as_fsspec("s3", moto_bucket.env), STORED | {"Tagging": "a=b"}
    for write, size in [*((name, 4) for name in WRITES), ("open", 11 * MIB), ("copy", 6 * MIB)]:
        where = {"Bucket": moto_bucket.name, "Key": f"{write}-{size}"}
        (local := tmp_path / "f.txt").write_bytes(b"x" * size)
        WRITES[write](fs, local, path := "/".join(where.values()), acl="public-read", **keywords)
        found = moto_bucket.admin.head_object(**where)
        found["Metadata"].pop("tfio-write-id", None)
        assert {name: found.get(name) for name in STORED} == STORED, path
        assert found["ContentLength"] == size and fs.get_tags(path) == {"a": "b"}, path
        assert len(moto_bucket.admin.get_object_acl(**where)["Grants"]) == 2, path
    fs.touch(f"{moto_bucket.name}/plain")
    assert "x-amz-server-side-encryption" not in moto_bucket.requests[-1].headers


def test_an_unknown_keyword_is_refused_before_anything_is_written(s3, fs, tmp_path):
    (local := tmp_path / "f").write_text("data")
    for write in WRITES.values():
        with pytest.raises(errors.InvalidArgumentError, match="ServerSideEncription"):
            write(fs, local, f"{s3.name}/f", ServerSideEncription="AES256")
    with pytest.raises(errors.InvalidArgumentError, match="IfNoneMatch"):
        WRITES["append"](fs, local, f"{s3.name}/f", IfNoneMatch="*")
    assert s3.keys() == ["f-source"]


def test_refreshing_forgets_what_metadata_ttl_keeps(s3):
    fs, path = tfio_fs.as_fsspec("s3", s3.new_env(metadata_ttl=600)), s3.put("f", b"1")
    assert fs.size(path) == fs.size(s3.put("f", b"22")) == 1
    assert fs.info(path, refresh=True)["size"] == fs.size(s3.put("f", b"333")) == 2
    fs.invalidate_cache()
    assert fs.size(path) == 3


def test_conditions(s3, fs, tmp_path):
    path = f"{s3.name}/f"
    (local := tmp_path / "f").write_text("local")
    tag = fs.pipe_file(path, b"one", IfNoneMatch="*")["ETag"]
    for write in ("open", "pipe", "put", "put_file", "copy"):
        with pytest.raises(FileExistsError):
            WRITES[write](fs, local, path, IfNoneMatch="*")
    for write in ("pipe", "put", "put_file"):
        with pytest.raises(FileExistsError):
            WRITES[write](fs, local, path, mode="create")
    fs.pipe(path, "two", IfMatch=tag)
    with pytest.raises(errors.AbortedError):
        through_open(fs, local, path, IfMatch=tag)
    assert s3.get("f") == b"two"


@pytest.mark.parametrize("in_the_name", [False, True])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_an_old_version(s3, fs, old, tmp_path, in_the_name, is_deleted):
    path, kw = f"{s3.name}/d/f", {"version_id": old}
    if is_deleted:
        fs.rm(path)
    if in_the_name:
        path, kw = f"{path}?versionId={old}", {}
    assert fs.cat(path, **kw) == fs.cat_file(path, **kw) == fs.open(path, **kw).read() == b"old"
    assert fs.cat_file(path, start=1, **kw) == fs.cat_ranges([path], 1, 9, **kw)[0] == b"ld"
    assert fs.info(path, **kw)["VersionId"] == fs.open(path, **kw).version_id == old
    assert fs.exists(path, **kw) and isinstance(fs.modified(path, **kw), datetime)
    fs.get(path, str(tmp_path / "a"), **kw)
    fs.get([path], [str(tmp_path / "b")], **kw)
    fs.get_file(path, tmp_path / "c", **kw)
    fs.get_file(path, buffer := io.BytesIO(), **kw)
    fs.copy(path, f"{s3.name}/copy", **kw)
    copies = [each.read_bytes() for each in tmp_path.iterdir()]
    assert [*copies, buffer.getvalue(), s3.get("copy")] == [b"old"] * 5


def test_a_version_is_never_changed(s3, fs, old):
    path = f"{s3.name}/d/f?versionId={old}"
    for call in (fs.rm, fs.rm_file, fs.touch, lambda path: fs.mv(path, f"{s3.name}/g")):
        with pytest.raises(errors.InvalidArgumentError, match="read-only"):
            call(path)
    assert s3.keys() == ["d/f"] and s3.get("d/f") == b"newer"


def test_listing_versions(s3, fs, old):
    s3.put("d/f2")
    s3.put("d/e/g")
    fs.rm(f"{s3.name}/d/f2")
    assert [each["Size"] for each in fs.object_version_info(f"{s3.name}/d/f")] == [5, 3]
    names = fs.ls(f"{s3.name}/d", versions=True)
    keys = sorted(fs.split_path(name)[1] for name in names)
    assert keys == ["d/e", "d/f", "d/f", "d/f2"]
    assert {fs.cat(name) for name in fs.ls(f"{s3.name}/d/f", versions=True)} == {b"old", b"newer"}
    assert len(fs.find(s3.name, versions=True)) == 4


def test_a_version_aware_file_outlasts_an_overwrite(s3, old):
    uri = s3.put("large", data := bytes(range(256)) * 80_000)
    with tfio_fs.as_fsspec("s3", s3.env, version_aware=True).open(uri) as file:
        s3.put("large", b"other")
        assert file.read() == data


def test_info_and_files_have_s3fs_s_names(moto_bucket):
    fs, path = tfio_fs.as_fsspec("s3", moto_bucket.env), f"{moto_bucket.name}/d/f"
    moto_bucket.put("d/f", b"data", **STORED)
    head = moto_bucket.admin.head_object(Bucket=moto_bucket.name, Key="d/f")
    shared = {name: head[name] for name in ("ETag", "LastModified", "StorageClass")}
    shared |= {"name": path, "Key": path, "size": 4, "Size": 4, "type": "file"}
    file = fs.open(path)
    for info in (fs.info(path), file.details, file.info(), *fs.ls(path[:-2], detail=True)):
        assert shared.items() <= info.items()
    assert fs.info(path)["ContentType"] == "text/x-mine"
    assert fs.checksum(path) == int(head["ETag"].strip('"'), 16)
    assert (file.path, file.fs, file.key, file.full_name) == (path, fs, "d/f", f"s3://{path}")
    assert file.metadata() == {"owner": "me"}
    with fs.open(path, "w") as file:
        assert file.path == path
    with pytest.raises(IsADirectoryError):
        fs.modified(path[:-2])


def test_metadata_tags_and_rights(moto_bucket):
    fs, path = tfio_fs.as_fsspec("s3", moto_bucket.env), f"{moto_bucket.name}/d/f"
    fs.pipe(path, b"data", Metadata={"a": "1", "b": "2"})
    fs.setxattr(path, {"ContentType": "text/csv"}, a=None, c_d="3")
    assert fs.metadata(path) == {"b": "2", "c-d": "3"} and fs.getxattr(path, "c_d") == "3"
    assert (fs.cat(path), fs.info(path)["ContentType"]) == (b"data", "text/csv")
    fs.copy(path, f"{path}2", MetadataDirective="REPLACE")
    assert fs.metadata(f"{path}2") == {}
    fs.put_tags(path, {"x": "1"})
    fs.put_tags(path, {"y": "2"}, mode="m")
    assert fs.get_tags(path) == {"x": "1", "y": "2"}
    fs.chmod(path[:-2], "public-read", recursive=True)
    assert len(fs.call_s3("get_object_acl", Bucket=moto_bucket.name, Key="d/f")["Grants"]) == 2
    with pytest.raises(FileNotFoundError):
        fs.get_tags(f"{path}3")


def test_signed_urls(s3, fs):
    path = s3.put("a b", b"data")
    assert urllib.request.urlopen(fs.sign(path, expiration=60)).read() == b"data"
    named = urllib.request.urlopen(fs.url(path, ResponseContentDisposition="attachment"))
    assert named.headers["content-disposition"] == "attachment"
    url = fs.url(path, client_method="put_object")
    urllib.request.urlopen(
        urllib.request.Request(url, b"new", {"content-type": "a/b"}, method="PUT")
    )
    assert s3.get("a b") == b"new"


@pytest.mark.parametrize("cache", ["blockcache", "filecache", "simplecache"])
def test_fsspec_s_caches(s3, fs, tmp_path, cache):
    path = s3.put("f", data := bytes(range(256)) * 4096)
    for _ in range(2):
        s3.env.flush_caches()
        s3.proxy.clear()
        cached = fsspec.filesystem(cache, fs=fs, cache_storage=str(tmp_path))
        with cached.open(path, block_size=1 << 16) as file:
            file.seek(500_000)
            assert file.read(100_000) == data[500_000:600_000]
    assert s3.bytes_served == 0
    with cached.open(f"{path}2", "wb") as file:
        file.write(b"new")
    assert s3.get("f2") == b"new"


def test_a_transaction_covers_writes_by_url(s3):
    tfio_fs.register_with_fsspec("s3n", env=s3.env)
    with fsspec.filesystem("s3n").transaction:
        with fsspec.open(f"s3n://{s3.name}/f", "wb") as file:
            file.write(b"data")
        assert s3.keys() == []
    assert s3.get("f") == b"data"


def test_rm(s3, fs):
    for key in ("a", "b", "c[1]", "c1", "d/x", "e/", "e/y/z", "f/x", "kept"):
        s3.put(key)
    fs.rm([f"{s3.name}/{key}" for key in ("a", "missing", "b", "d")])
    assert len(s3.requests) == 1
    fs.rm_file(f"{s3.name}/missing")
    fs.rm([f"{s3.name}/{key}" for key in ("c[1]", "missing", "[de]")], recursive=True)
    fs.rm(f"{s3.name}/f/*")
    assert s3.keys() == ["c1", "kept"]
    with pytest.raises(FileNotFoundError):
        fs.rm(f"{s3.name}/missing", recursive=True)


def test_a_final_slash_never_means_the_file(moto_bucket):
    fs, top = tfio_fs.as_fsspec("s3", moto_bucket.env), moto_bucket.name
    for key in ("d", "d/a", "e", "e/a"):
        moto_bucket.put(key)
    fs.rm(f"{top}/d/", recursive=True)
    fs.mv(f"{top}/e/", f"{top}/moved", recursive=True)
    with pytest.raises(OSError):
        fs.rm(f"{top}/d/")
    with pytest.raises(OSError):
        fs.mv(f"{top}/d/", f"{top}/other")
    assert moto_bucket.keys() == ["d", "e", "moved/a"]


def test_no_markers_and_no_buckets(s3, fs, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "f").touch()
    s3.put("marked/empty/")
    s3.put("marked/f")
    fs.mkdir(f"{s3.name}/a/b")
    fs.makedirs(f"{s3.name}/a/c")
    fs.put(str(tmp_path), f"{s3.name}/put", recursive=True)
    fs.copy(f"{s3.name}/marked", f"{s3.name}/copy", recursive=True)
    assert sorted(s3.keys()) == ["copy/f", "marked/empty/", "marked/f", "put/f"]
    with pytest.raises(FileExistsError):
        fs.mkdir(s3.name)
    with pytest.raises(FileNotFoundError, match="never created"):
        fs.mkdir(f"{s3.name}-2")


def test_a_missing_key_costs_one_request(s3, fs, tmp_path):
    path = f"{s3.name}/a/b/c/missing"
    for call, *args in [(fs.cat,), (fs.cat_file, 5, 9), (fs.open,), (fs.get_file, tmp_path / "f")]:
        s3.proxy.clear()
        with pytest.raises(FileNotFoundError):
            call(path, *args)
        assert len(s3.requests) == 1
    for call, cost in [(fs.isfile, 1), (fs.isdir, 1), (fs.rm, 1), (fs.exists, 2)]:
        s3.proxy.clear()
        assert not call(path) and len(s3.requests) == cost


def test_listings_cost_no_request_for_each_file(s3, fs):
    fs.pipe({f"{s3.name}/d/{i % 3}/f{i}": b"xx" for i in range(30)})
    s3.proxy.clear()
    assert fs.du(f"{s3.name}/d") == 60 and len(s3.requests) == 1
    assert len(fs.find(f"{s3.name}/d", prefix="1/f1")) == 5 and len(s3.requests) == 2
    assert "prefix=d%2F1%2Ff1" in s3.requests[-1].target
    assert list(fs.glob(f"{s3.name}/d/0/f0", detail=True)) == [f"{s3.name}/d/0/f0"]


class Recorder(Callback):
    def __init__(self):
        super().__init__()
        self.children, self.is_closed = {}, False

    def branched(self, source, target, **kwargs):
        return self.children.setdefault(target.rpartition("/")[2], Recorder())

    def close(self):
        self.is_closed = True


@pytest.mark.parametrize("scheme", ["s3", "memory", "file"])
def test_callbacks_count_files_and_their_bytes(s3, tmp_path, scheme):
    fs, sizes = tfio_fs.as_fsspec(scheme, s3.env), {"empty": 0, "small": 10, "large": 11 * MIB}
    top, local = f"{tmp_path}/far" if scheme == "file" else s3.name, tmp_path / "near"
    local.mkdir()
    for name, size in sizes.items():
        (local / name).write_bytes(bytes(size))
    for call, *args in [(fs.put, f"{local}/", f"{top}/d"), (fs.get, f"{top}/d", f"{local}2")]:
        call(*args, recursive=True, callback=(seen := Recorder()))
        assert (seen.size, seen.value) == (3, 3)
        branches = {name: (c.size, c.value, c.is_closed) for name, c in seen.children.items()}
        assert branches == {name: (size, size, True) for name, size in sizes.items()}
    large = local / "large"
    for call, *args in [(fs.put_file, large, f"{top}/f"), (fs.get_file, f"{top}/f", large)]:
        call(*args, callback=(seen := Callback()))
        assert seen.size == seen.value == 11 * MIB


def test_tuples_are_lists(fs, s3):
    a, b, c, d = (f"{s3.name}/{name}" for name in "abcd")
    fs.pipe({a: b"a", b: b"b"})
    fs.copy((b, a), (c, d))
    assert fs.cat((c, d)) == {c: b"b", d: b"a"}
    with pytest.raises(errors.InvalidArgumentError, match="no order"):
        fs.copy({a, b}, [c, d])


def test_the_metadata_directive_is_followed(fs, s3):
    a, b = f"{s3.name}/a", f"{s3.name}/b"
    fs.pipe_file(a, b"a", ContentType="text/csv", Metadata={"run": "1"})
    fs.copy(a, b, MetadataDirective="COPY", ContentType="text/html", Metadata={"run": "2"})
    assert (fs.info(b)["ContentType"], fs.metadata(b)) == ("text/csv", {"run": "1"})
    fs.copy(a, b, MetadataDirective="REPLACE", Metadata={"run": "2"})
    assert (fs.info(b)["ContentType"], fs.metadata(b)) == ("binary/octet-stream", {"run": "2"})


@pytest.mark.usefixtures("old")
def test_a_writer_and_a_listing_give_the_version(s3):
    fs, path = tfio_fs.as_fsspec("s3", s3.env, version_aware=True), f"{s3.name}/d/f"
    with fs.open(path, "wb", compression="gzip") as file:
        file.write(b"third")
    version_id = s3.admin.head_object(Bucket=s3.name, Key="d/f")["VersionId"]
    assert file.version_id == version_id
    for mode, compression in [("r", None), ("r", "gzip"), ("rb", "gzip")]:
        with fs.open(path, mode, compression=compression) as file:
            assert file.version_id == version_id
    assert [info["VersionId"] for info in fs.ls(f"{s3.name}/d", detail=True)] == [version_id]


def test_an_empty_key_is_not_the_default_account(s3):
    with pytest.raises(errors.InvalidArgumentError, match="cannot be empty"):
        tfio_fs.as_fsspec("s3", s3.env, key="", secret="")


def test_the_checksum_settings_that_other_servers_ask_for_are_taken(s3):
    names = ("request_checksum_calculation", "response_checksum_validation")
    fs = tfio_fs.as_fsspec("s3", s3.env, config_kwargs=dict.fromkeys(names, "when_required"))
    assert fs.cat_file(s3.put("k", b"data")) == b"data"
