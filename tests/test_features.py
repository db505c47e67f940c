"""Compare-and-swap, metadata, versions, signed URLs and compression."""

import bz2
import gzip
import io
import lzma
import pickle
import urllib.error
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from support.faultproxy import error, xml
from support.scenes import MIB, methods, noise, on_minio, on_moto, run  # noqa: F401
from support.sound import Plain

import tfio_fs
from tfio_fs import errors

LARGE = noise(9 * MIB)
sizes = pytest.mark.parametrize("data", [b"new", LARGE], ids=["small", "large"])


def write(env, uri, data, mode="wb", **options):
    with env.open(uri, mode, **options) as file:
        file.write(data)


# Compare-and-swap


@sizes
def test_if_version_replaces_only_that_version(place, data):
    env, root = place
    uri = f"{root}/k"
    first = env.write_bytes(uri, b"old")
    assert (first.size, first.version) == (3, env.stat(uri).version)
    second = env.write_bytes(uri, data, if_version=first.version)
    assert (second.size, second.version) == (len(data), env.stat(uri).version)
    for mode in ("wb", "ab", "r+b", "w+b", "a+b"):
        with pytest.raises(errors.AbortedError):
            write(env, uri, data[::-1], mode, if_version=first.version)
    with pytest.raises(errors.AbortedError):
        env.write_bytes(uri, data[::-1], if_version=first.version)
    assert (env.listdir(root), env.read_bytes(uri)) == (["k"], data)


@sizes
@pytest.mark.parametrize("change", ["overwrite", "remove"])
def test_if_version_is_decided_at_close(place, data, change):
    env, root = place
    version = env.write_bytes(uri := f"{root}/k", b"old").version
    with pytest.raises(errors.AbortedError), env.open(uri, "wb", if_version=version) as file:
        file.write(data)
        env.remove(uri) if change == "remove" else env.write_bytes(uri, b"odd")
    assert list(env.read_many(env.glob(f"{root}/*"))) == [b"odd"] * (change == "overwrite")


COUNTING = """
def count(env, uri, times):
    while times:
        try:
            with env.open_random_access(uri) as file:
                new = b"%08d" % (int(file.read(0, 8)) + 1)
                env.write_bytes(uri, new, if_version=file.stat.version)
            times -= 1
        except tfio_fs.AbortedError:
            pass
"""


def test_racing_threads_lose_no_update(place):
    (env, root), names = place, {"tfio_fs": tfio_fs}
    exec(COUNTING, names)
    env.write_bytes(uri := f"{root}/n", b"0" * 8)
    times = 8 if root.startswith("s3") else 200
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: names["count"](env, uri, times), range(4)))
    assert int(env.read_bytes(uri)) == 4 * times


@pytest.mark.parametrize(("where", "times"), [("local", 300), ("s3", 8)])
def test_racing_processes_lose_no_update(request, tmp_path, where, times):
    bucket = request.getfixturevalue("s3") if where == "s3" else None
    script = f"""{COUNTING}
tfio_fs.write_bytes(args[0], b"0" * 8)
for _ in range(4):
    if not os.fork():
        count(tfio_fs, args[0], {times})
        os._exit(0)
assert [os.wait()[1] for _ in range(4)] == [0] * 4
print(int(tfio_fs.read_bytes(args[0])))
"""
    uri = f"{bucket.uri if bucket else tmp_path}/n"
    assert int(run(script, uri, bucket=bucket)[0]) == 4 * times


@pytest.mark.parametrize("operation", ["copy", "rename"])
@pytest.mark.parametrize("size", [0, 5, 6 * MIB])
def test_a_copy_or_rename_that_may_not_overwrite_has_one_winner(place, operation, size):
    env, root = place
    for n in range(4):
        env.write_bytes(f"{root}/{n}", bytes([n]) * size)

    def race(n):
        try:
            getattr(env, operation)(f"{root}/{n}", f"{root}/won", overwrite=False)
        except FileExistsError:
            return []
        return [n]

    with ThreadPoolExecutor(4) as pool:
        (winner,) = [n for won in pool.map(race, range(4)) for n in won]
    assert env.read_bytes(f"{root}/won") == bytes([winner]) * size
    assert len(env.listdir(root)) == 4 + (operation == "copy")


def test_an_option_that_a_plugin_does_not_take_is_refused():
    class OldSubclass(tfio_fs.MemoryFileSystem):
        def write(self, path, data, exclusive):
            super().write(path, data, exclusive)

    for fs in (Plain(), OldSubclass()):
        env = tfio_fs.Env()
        env.register_scheme("old", fs)
        version = env.write_bytes("old://k", b"old").version
        assert version == env.stat("old://k").version
        for option in ({"if_version": version}, {"content_type": "a/b"}, {"metadata": {"a": "b"}}):
            for call, argument in ((env.write_bytes, b"new"), (env.open, "w"), (env.open, "r+")):
                with pytest.raises(errors.UnimplementedError, match=next(iter(option))):
                    call("old://k", argument, **option)
        for call in (env.read_bytes, env.stat, env.open, env.open_random_access):
            with pytest.raises(errors.UnimplementedError, match="version_id"):
                call("old://k", version_id="1")
        for call in (env.sign, env.list_versions):
            with pytest.raises(errors.UnimplementedError):
                call("old://k")
        write(env, "old://k", b"+", "r+b")
        assert env.read_bytes("old://k") == b"+ld"


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("rb", {"if_version": "1"}),
        ("rb", {"metadata": {}}),
        ("xb", {"if_version": "1"}),
        ("wb", {"if_version": ""}),
        ("wb", {"version_id": "1"}),
        ("rb", {"version_id": ""}),
        ("r+b", {"compression": "gzip"}),
    ],
)
def test_an_option_that_makes_no_sense_is_refused(s3, mode, options):
    with pytest.raises(errors.InvalidArgumentError):
        s3.env.open(s3.put("k", b"old"), mode, **options)
    assert s3.requests == []


# Types and metadata


@pytest.fixture(params=["memory", "s3"])
def typed(request):
    if request.param == "memory":
        return tfio_fs.Env(), "memory://"
    bucket = request.getfixturevalue("s3")
    return bucket.env, f"{bucket.uri}/"


@sizes
def test_type_and_metadata_are_kept(typed, data):
    env, root = typed
    given, kept = {"Owner": "me", "n": "a  b"}, ("text/csv", {"owner": "me", "n": "a  b"})

    def attributes(name):
        return env.stat(root + name)[4:6]

    written = env.write_bytes(f"{root}a", data, content_type="text/csv", metadata=given)
    write(env, f"{root}b", data, "xb", content_type="text/csv", metadata=given)
    assert written[4:6] == attributes("a") == attributes("b") == kept
    for mode in ("ab", "r+b", "a+b"):
        write(env, f"{root}a", b"more", mode)
        assert attributes("a") == kept
    for overwrite in (True, False):
        env.copy(f"{root}a", f"{root}c{overwrite}", overwrite=overwrite)
        env.rename(f"{root}c{overwrite}", f"{root}d{overwrite}", overwrite=overwrite)
        assert attributes(f"d{overwrite}") == kept
    env.copy(f"{root}a", f"{root}e", content_type="a/b")
    assert attributes("e") == ("a/b", kept[1])
    env.write_bytes(f"{root}a", b"plain")
    assert attributes("a")[1] == {}


def test_a_copy_between_stores_keeps_or_guesses_the_type(s3, tmp_path):
    env = s3.env
    env.write_bytes("memory://f.csv", b"x", content_type="a/b", metadata={"k": "v"})
    env.copy("memory://f.csv", f"{s3.uri}/kept.csv")
    env.copy(f"{s3.uri}/kept.csv", "memory://back")
    assert env.stat("memory://back")[4:6] == ("a/b", {"k": "v"})
    (tmp_path / "page.HTML").write_text("x")
    env.copytree(tmp_path, f"{s3.uri}/site")
    assert env.stat(f"{s3.uri}/site/page.HTML").content_type == "text/html"
    s3.new_env({"upload_args": {"ContentType": "c/d"}}).copy(
        tmp_path / "page.HTML", f"{s3.uri}/set"
    )
    assert env.stat(f"{s3.uri}/set").content_type == "c/d"
    with pytest.raises(errors.UnimplementedError, match="content_type"):
        env.write_bytes(tmp_path / "f", b"", content_type="a/b")


@pytest.mark.parametrize(
    "options",
    [
        {"content_type": "a/b\r\nx-amz-acl: public-read"},
        *({"metadata": {"k": value}} for value in ("a\nb", "é", " a", "\0")),
        *({"metadata": {name: "v"}} for name in ("a b", "é", "", "a:b", "tfio-write-id")),
        {"metadata": {"K": "1", "k": "2"}},
    ],
)
def test_what_a_header_cannot_hold_is_refused(s3, options):
    with pytest.raises(errors.InvalidArgumentError):
        s3.env.write_bytes(f"{s3.uri}/k", b"", **options)
    assert s3.requests == []


# Versions


@pytest.fixture
def versioned(s3):
    s3.admin.put_bucket_versioning(Bucket=s3.name, VersioningConfiguration={"Status": "Enabled"})
    return s3


def test_old_versions_are_listed_and_read(versioned):
    env, uri, datas = versioned.env, f"{versioned.uri}/a b+", [noise(MIB, 1), b"", noise(MIB, 2)]
    written = [env.write_bytes(uri, data) for data in datas]
    versioned.put("a b+.bak")
    env.remove(uri)
    found = env.list_versions(uri)
    assert [(s.version_id, s.size) for s in found] == [
        (s.version_id, s.size) for s in written[::-1]
    ]
    for stat, data in zip(written, datas, strict=True):
        assert env.read_bytes(uri, version_id=stat.version_id) == data
        assert env.stat(uri, version_id=stat.version_id).size == len(data)
    marker, *rest = env.list_versions(uri, delete_markers=True)
    assert (marker.version, rest) == (None, found)
    for call in (env.read_bytes, env.stat):
        with pytest.raises(errors.NotFoundError):
            call(uri, version_id=marker.version_id)
    with pytest.raises(errors.NotFoundError):
        env.list_versions(f"{versioned.uri}/a")
    env.copy(uri, uri, version_id=written[0].version_id)
    assert env.read_bytes(uri) == datas[0]


def test_two_versions_are_open_and_cached_at_once(versioned):
    env, uri, datas = versioned.env, f"{versioned.uri}/k", [noise(MIB, 1), noise(MIB, 2)]
    ids = [env.write_bytes(uri, data).version_id for data in datas]
    for lap in range(2):
        versioned.proxy.clear()
        files = [env.open(uri, "rb", version_id=ids[0]), env.open(uri, "rb")]
        assert [pickle.loads(pickle.dumps(file)).read() for file in files] == datas
        assert [file.read() for file in files] == datas
        assert lap == 0 or versioned.bytes_served == 0


def test_versions_come_in_pages(b):
    def item(name, n):
        when = f"<LastModified>2024-01-0{n}T00:00:00Z</LastModified>"
        what = f"<Key>{name}</Key><VersionId>{n}</VersionId><Size>1</Size><ETag>e</ETag>"
        return f"<Version>{what}{when}</Version>"

    def serve(record):
        after = parse_qs(urlsplit(record.target).query).get("version-id-marker", ["4"])[0]
        n = int(after) - 1
        more = f"<IsTruncated>true</IsTruncated><NextVersionIdMarker>{n}</NextVersionIdMarker>"
        return xml("ListVersionsResult", item("k", n) + item("k2", 9) * (n == 1) + more)

    b.proxy.answer(serve, times=None)
    assert [stat.version_id for stat in b.env.list_versions(f"{b.uri}/k")] == ["3", "2", "1"]
    assert len(b.requests) == 3


def test_a_server_that_ignores_version_id_does_not_pass_off_the_newest(versioned):
    old = versioned.env.write_bytes(uri := f"{versioned.uri}/k", b"old").version_id
    versioned.proxy.rewrite(lambda _, reply: reply.set("x-amz-version-id", "new"), times=None)
    for call in (versioned.env.read_bytes, versioned.env.stat):
        with pytest.raises(errors.UnimplementedError, match="version_id"):
            call(uri, version_id=old)


# Signed URLs


def fetch(url, data=None):
    headers = {"Content-Type": "a/b"} if data else {}
    request = urllib.request.Request(url, data, headers, method="PUT" if data else "GET")
    with urllib.request.urlopen(request) as reply:
        return reply.read()


@pytest.mark.parametrize("key", ["plain", "a b+c/é?#%41&=~*'"])
def test_a_signed_url_works_for_its_method_and_key_only(b, key):
    uri = f"{b.uri}/{key}"
    fetch(b.env.sign(uri, method="PUT"), b"data")
    url = b.env.sign(uri, 60)
    assert fetch(url) == b.get(key) == b.env.read_bytes(url) == b"data"
    assert "X-Amz-Expires=60" in url
    for wrong, data in ((url, b"new"), (url.replace("?", "x?"), None)):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(wrong, data)


def test_signing_follows_the_buckets_region_and_settings(m):
    moved = error(301, "PermanentRedirect")
    moved.set("x-amz-bucket-region", "eu-west-1")
    m.proxy.answer(moved)
    env = m.new_env({"buckets": {"other": {"endpoint": m.endpoint, "requester_pays": True}}})
    assert "%2Feu-west-1%2F" in env.sign(f"{m.uri}/k")
    env.sign(f"{m.uri}/k")
    assert methods(m) == ["HEAD", "HEAD"]
    url = env.sign("s3://other/k")
    assert url.startswith(m.endpoint) and "x-amz-request-payer=requester" in url


@pytest.mark.parametrize("arguments", [(0,), (8 * 86400,), (60, "DELETE")])
def test_what_cannot_be_signed_is_refused(s3, arguments):
    with pytest.raises(errors.InvalidArgumentError):
        s3.env.sign(f"{s3.uri}/k", *arguments)


# Compression

TEXT = "é,1\n" * 50_000 + noise(20_000).hex()
CODECS = {"gz": "gzip", "bz2": "bz2", "xz": "xz", "zst": "zstd", "zip": "zip"}
OUTSIDE = {
    "gz": gzip.decompress,
    "bz2": bz2.decompress,
    "xz": lzma.decompress,
    "zip": lambda data: (z := zipfile.ZipFile(io.BytesIO(data))).read(z.namelist()[0]),
}


@pytest.mark.parametrize("ending", CODECS)
def test_compression_round_trip(place, ending):
    env, root = place
    uri = f"{root}/f.{ending.upper()}"
    write(env, uri, TEXT, "w", compression="infer")
    stored = env.read_bytes(uri)
    assert env.open(uri, "rb").read() == stored
    assert len(stored) < len(TEXT) / 4 or ending == "zip"  # fsspec's zip only stores
    assert ending not in OUTSIDE or OUTSIDE[ending](stored) == TEXT.encode()
    with env.open(uri, compression="infer") as file:
        assert "".join(file) == TEXT
    with env.open(uri, "rb", compression=CODECS[ending]) as file:
        assert (file.read(5), file.seek(0), file.read()) == ("é,1\n".encode(), 0, TEXT.encode())


@pytest.mark.parametrize("ending", CODECS)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99999])
def test_a_truncated_stream_is_an_error(ending, share):
    env, uri = tfio_fs.Env(), f"memory://f.{ending}"
    write(env, uri, TEXT, "w", compression="infer")
    stored = env.read_bytes(uri)
    env.write_bytes(uri, stored[: int(len(stored) * share)])
    for read in (lambda file: file.read(), list):
        with pytest.raises(errors.DataLossError), env.open(uri, compression="infer") as file:
            read(file)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_each_flush_of_a_compressed_log_leaves_a_whole_file(place, ending):
    env, root = place
    uri = f"{root}/log.{ending}"
    write(env, uri, "0", "w", compression="infer")
    with env.open(uri, "a", compression="infer") as file:
        for expected in ("01", "012"):
            file.write(expected[-1])
            file.flush()
            assert env.open(uri, compression="infer").read() == expected


def test_a_name_with_no_known_ending_is_not_compressed_and_an_unknown_codec_is_refused():
    env = tfio_fs.Env()
    write(env, "memory://f.txt", b"plain", compression="infer")
    with pytest.raises(errors.UnimplementedError, match="gzip"):
        env.open("memory://f.txt", "wb", compression="rar")
    assert env.read_bytes("memory://f.txt") == b"plain"


@pytest.mark.parametrize("ending", CODECS)
def test_an_empty_compressed_file_reads_back(ending):
    env, uri = tfio_fs.Env(), f"memory://f.{ending}"
    env.open(uri, "wb", compression="infer").close()
    assert env.open(uri, "rb", compression="infer").read() == b""


@pytest.mark.parametrize("ending", ["gz", "zst", "bz2", "xz", "lzma"])
@pytest.mark.parametrize(
    "read", [lambda f: f.read(), list, lambda f: f.seek(0, 2)], ids=["all", "lines", "seek"]
)
def test_a_damaged_second_stream_is_not_the_end(ending, read):
    env, uri = tfio_fs.Env(), f"memory://f.{ending}"
    write(env, uri, b"one\n", compression="infer")
    stream = env.read_bytes(uri)
    env.write_bytes(uri, stream + b"\xff" + stream[1:])
    with pytest.raises(errors.DataLossError), env.open(uri, "rb", compression="infer") as file:
        read(file)


def test_a_zip_must_hold_one_file():
    env, uri = tfio_fs.Env(), "memory://f.zip"
    with env.open(uri, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name in ("d/", "__MACOSX/d/._a", "d/a"):
            archive.writestr(name, name)
    assert env.open(uri, compression="zip").read() == "d/a"
    with env.open(uri, "r+b") as file, zipfile.ZipFile(file, "a") as archive:
        archive.writestr("b", "b")
    with pytest.raises(errors.FailedPreconditionError, match="holds 2 files"):
        env.open(uri, compression="zip")


# Options on a file that is kept


@pytest.mark.parametrize("mode", ["ab", "a+b", "r+b"])
@pytest.mark.parametrize("removed", [False, True])
def test_an_old_version_is_refused_before_any_write(place, mode, removed):
    env, uri = place[0], f"{place[1]}/f"
    old = env.write_bytes(uri, b"old")
    env.remove(uri) if removed else env.write_bytes(uri, b"newer")
    with pytest.raises(errors.AbortedError):
        env.open(uri, mode, if_version=old.version)
    assert env.exists(uri) != removed


@pytest.mark.parametrize("place", ["memory", "s3"], indirect=True)
@pytest.mark.parametrize("mode", ["ab", "a+b", "r+b"])
@sizes
def test_type_and_metadata_are_stored_without_a_write(place, mode, data):
    env, uri = place[0], f"{place[1]}/f"
    env.write_bytes(uri, data, metadata={"run": "1"})
    env.open(uri, mode, content_type="text/csv", metadata={"run": "2"}).close()
    stat = env.stat(uri)
    assert (stat.content_type, stat.metadata) == ("text/csv", {"run": "2"})
    assert env.read_bytes(uri) == data


def test_an_option_of_the_wrong_type_is_named():
    with pytest.raises(TypeError, match="metadata must be a mapping"):
        tfio_fs.Env().write_bytes("memory://f", b"", metadata=[("a", "b")])
    with pytest.raises(TypeError, match="expires is a number of seconds"):
        tfio_fs.Env().sign("memory://f", expires=timedelta(hours=1))


@pytest.mark.parametrize("ending", CODECS)
def test_one_changed_bit_is_noticed(ending):
    env, uri = tfio_fs.Env(), f"memory://f.{ending}"
    write(env, uri, noise(20_000), compression="infer")
    stored = bytearray(env.read_bytes(uri))
    stored[999] ^= 1
    env.write_bytes(uri, stored)
    with pytest.raises(errors.DataLossError), env.open(uri, "rb", compression="infer") as file:
        file.read()
