"""Below an `immutable` prefix, what is known is not asked again, and files are fetched ahead."""

import asyncio
import pickle
import random
import time

import pytest
from support import sound
from support.scenes import MIB, methods, noise, on_minio, round_trips, run, write  # noqa: F401

import tfio_fs
from tfio_fs import errors

DATA = noise(3 * MIB)


@pytest.fixture
def env(b):
    return b.new_env(immutable=[f"{b.uri}/d/in"])


def fill(b, count, name="d/in/{:03}.bin"):
    return [b.put(name.format(n), b"%d" % n) for n in range(count)]


def settled(b):
    """The keys that were fetched, once the guesses have ended."""
    count = -1
    while count != len(b.requests):
        count = len(b.requests)
        time.sleep(0.2)
    return [r.target.split("/", 2)[2] for r in b.requests if "list-type" not in r.target]


def test_a_cached_file_costs_no_request_by_any_front(b, env):
    uri, fs = b.put("d/in/f", b"data", ContentType="a/b"), tfio_fs.as_fsspec("s3", env)
    env.read_bytes(uri)
    b.proxy.clear()
    found = [
        env.read_bytes(uri),
        env.read_bytes(uri.replace("s3:", "s3a:")),
        env.open(uri, "rb").read(),
        env.open_random_access(uri).read(0, 4),
        *env.read_many([uri]),
        *env.read_slices(uri, [slice(4)]),
        asyncio.run(tfio_fs.aio.AsyncEnv(env).read_bytes(uri)),
        fs.cat_file(uri),
        fs.open(uri).read(),
    ]
    assert found == [b"data"] * len(found)
    assert env.exists(uri) and env.isfile(uri) and not env.isdir(uri)
    assert (env.getsize(uri), fs.size(uri), env.stat(uri).content_type) == (4, 4, "a/b")
    assert b.requests == []


def test_a_listing_gives_sizes_and_saves_the_round_trip_of_an_open(b, env):
    b.put("d/in/f", DATA, ContentType="a/b")
    [uri] = env.glob(f"{b.uri}/d/*/*")
    b.proxy.clear()
    file = env.open_random_access(uri)
    assert (env.getsize(uri), file.size, b.requests) == (len(DATA), len(DATA), [])
    assert env.stat(uri).content_type == "a/b"  # which no listing gives
    assert round_trips(b, lambda: file.read(1, len(DATA) - 1)) == 1


@pytest.mark.parametrize("key", ["d/in2/f", "d/inf", "d/f"])
def test_elsewhere_an_open_sees_the_newest(b, env, key):
    for data in (b"old", b"new"):
        uri = b.put(key, data)
        assert env.read_bytes(uri) == data
        env.glob(f"{b.uri}/**")


def test_new_files_are_seen(b, env):
    assert not env.exists(uri := f"{b.uri}/d/in/f") and env.glob(f"{b.uri}/d/in/*") == []
    b.put("d/in/f", b"data")
    assert env.exists(uri) and env.glob(f"{b.uri}/d/in/*") == [uri]


CHANGES = {
    "write_bytes": lambda env, uri: env.write_bytes(uri, b"new"),
    "open": lambda env, uri: write(env, uri, b"new"),
    "append": lambda env, uri: write(env, uri, b"new", "ab"),
    "copy": lambda env, uri: env.copy(uri.replace("in/e/f", "other"), uri),
    "rename onto": lambda env, uri: env.rename(uri.replace("in/e/f", "other"), uri),
    "rename away": lambda env, uri: env.rename(uri, uri + "2"),
    "remove": lambda env, uri: env.remove(uri),
    "remove_many": lambda env, uri: env.remove_many([uri]),
    "rmtree": lambda env, uri: env.rmtree(uri.removesuffix("/in/e/f")),
    "move": lambda env, uri: env.move(uri.removesuffix("/f"), uri.replace("in/e/f", "gone")),
    "storage_options": lambda env, uri: tfio_fs.as_fsspec(
        uri.partition(":")[0], env, **{"requester_pays": True} if "s3:" in uri else {}
    ).pipe(uri, b"new"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("store", ["s3", "s3 and disk", "memory"])
def test_this_envs_own_changes_show_at_once(b, tmp_path, store, change):
    root = "memory://root" if store == "memory" else b.uri
    cache_dir = tmp_path if "disk" in store else None
    env = b.new_env(immutable=[f"{root}/d/in"], cache_dir=cache_dir, cached={"memory": True})
    env.makedirs(f"{root}/d/in/e")
    env.write_bytes(f"{root}/d/other", b"new")
    env.write_bytes(uri := f"{root}/d/in/e/f", b"older")
    assert env.read_bytes(uri) == b"older"
    CHANGES[change](env, uri)
    for _ in range(2):
        if change in ("rename away", "remove", "remove_many", "rmtree", "move"):
            assert not env.exists(uri)
            with pytest.raises(errors.NotFoundError):
                env.read_bytes(uri)
        else:
            assert env.getsize(uri) == (8 if change == "append" else 3)
            assert env.read_bytes(uri).endswith(b"new")
        env.flush_caches()


def test_a_broken_promise_never_mixes_versions(b, env):
    uri, new = b.put("d/in/f", DATA), noise(len(DATA), 1)
    assert env.open_random_access(uri).read(0, 10) == DATA[:10]
    b.put("d/in/f", new)
    file = env.open_random_access(uri)
    assert file.read(0, 10) == DATA[:10]
    with pytest.raises(errors.AbortedError, match="immutable"):
        file.read(2 * MIB, 10)
    assert env.open(uri, "rb").read(10) == new[:10]


@pytest.mark.parametrize("many", [False, True])
def test_a_whole_read_recovers_from_a_broken_promise(b, env, many):
    uri = b.put("d/in/f", b"old")
    env.listdir(f"{b.uri}/d/in")
    b.put("d/in/f", b"newer")
    assert (next(env.read_many([uri])) if many else env.read_bytes(uri)) == b"newer"


def test_a_second_epoch_in_a_new_process_makes_no_request(b, tmp_path):
    script = """
        from tfio_fs import gfile
        print(sum(len(tfio_fs.read_bytes(uri)) + gfile.stat(uri).length for uri in args))
        print(len(gfile.GFile(args[-1], "rb").read()))
    """
    uris = [*fill(b, 5), b.put("d/in/large", DATA), b.put("d/in/empty")]
    variables = {"TFIO_FS_IMMUTABLE": f"s3://other/x, {b.uri}/d/in/", "TFIO_FS_CACHE_DIR": tmp_path}
    first = run(script, *uris, bucket=b, **variables)
    b.proxy.clear()
    assert run(script, *uris, bucket=b, **variables) == first == (f"{2 * len(DATA) + 10}\n0\n", "")
    assert b.requests == []


def test_other_keys_are_not_served_from_the_disk_without_asking(b, tmp_path):
    uri, settings = b.put("d/in/f", b"data"), {"immutable": b.uri, "cache_dir": tmp_path}
    b.new_env(**settings).read_bytes(uri)
    for s3 in ({"anonymous": True}, {"credentials": ("testuser", "wrong")}):
        with pytest.raises(PermissionError):
            b.new_env(s3, **settings).read_bytes(uri)


REMOVALS = {
    "rmtree": lambda env, top: env.rmtree(f"{top}/a"),
    "remove_many": lambda env, top: env.remove_many([f"{top}/a/f"]),
    "move": lambda env, top: env.move(f"{top}/a", f"{top}/b"),
}


@pytest.mark.parametrize("removal", REMOVALS)
@pytest.mark.parametrize("store", ["s3", "file"])
def test_what_was_removed_does_not_come_back_from_the_disk(b, tmp_path, store, removal):
    top = b.uri if store == "s3" else str(tmp_path / "data")
    settings = {"immutable": top, "cache_dir": tmp_path / "cache", "cached": {store: True}}
    env = b.new_env(**settings)
    env.makedirs(f"{top}/a")
    env.write_bytes(uri := f"{top}/a/f", b"data")
    env.read_bytes(uri)
    REMOVALS[removal](env, top)
    assert not b.new_env(**settings).exists(uri)


def test_a_write_by_a_relative_path_shows_at_once(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    env = tfio_fs.Env(cached={"file": True}, immutable=tmp_path / "in")
    for name in ("f", "../in/f", "./f"):
        env.write_bytes(name, name.encode())
        assert env.read_bytes(tmp_path / "in" / "f") == name.encode()


@pytest.mark.parametrize("listed", [False, True])
def test_a_reader_that_must_ask_does_not_fetch_cached_bytes_again(b, tmp_path, listed):
    uri, env = b.put("f", DATA), b.new_env(immutable=b.uri, cache_dir=tmp_path)
    env.read_bytes(env.glob(f"{b.uri}/*")[0] if listed else uri)
    b.proxy.clear()
    assert b.new_env(cache_dir=tmp_path).read_bytes(uri) == DATA
    assert (len(b.requests), b.bytes_served) == (1, 0)


def test_the_disk_alone_spares_an_open_and_local_path_their_requests(b, tmp_path):
    uri = b.put("f", b"data")
    for _ in range(2):
        b.proxy.clear()
        env = b.new_env(immutable=b.uri, cache_dir=tmp_path, cache_bytes=0)
        with env.local_path(uri) as path, open(path, "rb") as copy:
            assert copy.read() == env.open(uri, "rb").read() == b"data"
    assert b.requests == []


def test_local_path_gets_over_a_broken_promise(b, env):
    uri = b.put("d/in/f", b"old")
    env.glob(f"{b.uri}/d/in/*")
    b.put("d/in/f", b"newer")
    with pytest.raises(errors.AbortedError), env.local_path(uri):
        pass
    with env.local_path(uri) as path, open(path, "rb") as copy:
        assert copy.read() == b"newer"


def test_a_worker_with_batches_of_two_fetches_few_of_the_others_files(b, env):
    fill(b, 120)
    own = [uri for n, uri in enumerate(env.glob(f"{b.uri}/d/in/*")) if n // 2 % 4 == 1]
    b.proxy.clear()
    assert [env.read_bytes(uri) for uri in own] == [b"%d" % int(uri[-7:-4]) for uri in own]
    assert len(settled(b)) <= len(own) + 8


@pytest.mark.parametrize(
    "setting",
    [
        {"immutable": "s3:/b/d"},
        {"immutable": "s3://b/{0..3}"},
        {"cache_dir": "s3://b/cache"},
        {"cache_dir": __file__},
    ],
)
def test_a_setting_that_could_do_nothing_is_refused(setting):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(setting))):
        tfio_fs.Env(**setting)


LISTINGS = {
    "glob": lambda env, top: env.glob(f"{top}/*"),
    "listdir": lambda env, top: [f"{top}/{name}" for name in env.listdir(top)],
    "scan": lambda env, top: (uri for uri, _ in env.scan(top)),
    "walk": lambda env, top: [f"{d}/{name}" for d, _, names in env.walk(top) for name in names],
    "fsspec": lambda env, top: ["s3://" + p for p in tfio_fs.as_fsspec("s3", env).glob(f"{top}/*")],
}


@pytest.mark.parametrize("listing", LISTINGS)
def test_files_opened_in_the_order_of_a_listing_are_fetched_ahead(b, env, listing):
    fill(b, 30)
    found = []

    def epoch():
        for uri in LISTINGS[listing](env, f"{b.uri}/d/in"):
            with env.open(uri, "rb") as file:
                found.append(file.read())

    assert round_trips(b, epoch) <= 6
    assert found == [b"%d" % n for n in range(30)]
    assert len(settled(b)) == 30


@pytest.mark.parametrize(
    ("chosen", "most"),
    [
        (range(2, 900, 3), 300),
        ([n for n in range(900) if n // 20 % 3 == 1], 345),
        (random.Random(0).sample(range(900), 300), 310),
    ],
    ids=["every third", "every third batch", "shuffled"],
)
def test_a_worker_fetches_little_beyond_its_share(chosen, most):
    opened = []

    class Counting(sound.Fast):
        def open_reader(self, path, first, known):
            opened.append(path)
            return super().open_reader(path, first, known)

    env = tfio_fs.Env(immutable="plug://")
    env.register_scheme("plug", Counting())
    for n in range(900):
        env.write_bytes(f"plug://{n:03}", b"%d" % n)
    uris = env.glob("plug://*")
    assert [env.read_bytes(uris[n]) for n in chosen] == [b"%d" % n for n in chosen]
    assert len(opened) <= most


def test_only_the_kind_of_file_that_is_being_read_is_fetched(b, env):
    images = fill(b, 12, "d/in/{:02}.jpg")
    fill(b, 7, "d/in/{:02}.json")
    env.listdir(f"{b.uri}/d/in")
    for uri in images[:4]:
        env.read_bytes(uri)
    assert sorted(settled(b)) == [f"d/in/{n:02}.jpg" for n in range(12)]


def test_nothing_is_fetched_ahead_where_files_may_change(b, env):
    fill(b, 10, "d/{}")
    for uri in env.glob(f"{b.uri}/d/*")[:4]:
        env.read_bytes(uri)
    assert len(settled(b)) == 4


def test_the_setting_is_checked_and_travels_in_a_pickle():
    env = tfio_fs.Env(immutable="s3://a/b,s3://c")
    assert pickle.loads(pickle.dumps(env)).settings.immutable == ("s3://a/b", "s3://c")
    for wrong in (True, [""], ["s3://a/*.tar"]):
        with pytest.raises(errors.InvalidArgumentError, match="immutable"):
            tfio_fs.Env(immutable=wrong)
