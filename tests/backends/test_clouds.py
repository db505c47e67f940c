"""What gs:// and az:// both promise."""

import gzip
import pickle
import random
import signal
import threading

import pytest
from backends import processes
from support.faultproxy import Fault, Response

import tfio_fs
from tfio_fs import errors

MIB = 1 << 20
DATA = random.Random(0).randbytes(8 * MIB)
IN_PARTS = DATA * 8 + b"the end"


@pytest.mark.parametrize(
    "name", ["a#", "a#1", "a?", "a?versionid=1", "a?generation=1", "a%23", "a;"]
)
def test_a_name_is_never_cut_short(cloud, name):
    env, uri = cloud.new_env(cloud.backend(version_aware=True)), f"{cloud.uri}/{name}"
    cloud.put("a", b"precious")
    with pytest.raises(errors.NotFoundError):
        env.remove(uri)
    env.write_bytes(uri, b"new")
    env.copy(uri, f"{uri}#2")
    assert cloud.names() == ["a", name, f"{name}#2"]
    assert env.read_bytes(f"{uri}#2") == b"new"
    env.remove_many([uri, f"{uri}#2"])
    assert cloud.names() == ["a"] and cloud.get("a") == b"precious"


def test_an_unclean_name_is_that_key_or_else_the_clean_one(cloud):
    cloud.put("d//x", b"literal")
    cloud.put("d/x", b"clean")
    assert cloud.env.read_bytes(f"{cloud.uri}/d//x") == b"literal"
    assert cloud.env.read_bytes(f"{cloud.uri}/d/e/../x") == b"clean"


def test_gfile_makes_directories_on_a_scheme_that_nobody_registered(cloud):
    code = """if True:
        import sys
        from tfio_fs import gfile
        gfile.makedirs(top := sys.argv[1] + "/run/logs")
        assert gfile.isdir(top) and gfile.listdir(top) == []
        with gfile.GFile(top + "/a", "w") as file:
            file.write("one")
        with gfile.GFile(top + "/a", "a") as file:
            file.write("two")
    """
    processes.run(code, cloud.uri, **cloud.variables)
    assert cloud.get("run/logs/a") == b"onetwo"
    assert cloud.fs.isdir(f"{cloud.name}/run/logs")


def test_the_adapter_may_take_the_backends_place_in_fsspec(cloud):
    code = """if True:
        import sys, tfio_fs
        tfio_fs.register_with_fsspec(sys.argv[1][:2])
        print(tfio_fs.Env().getsize(sys.argv[1]))
    """
    assert processes.run(code, cloud.put("a", b"text"), **cloud.variables) == "4"


@pytest.mark.parametrize("suffix", ["/", "_$folder$"])
def test_other_tools_markers_go_with_their_folder(cloud, suffix):
    for name in ("d", "d/empty", "alone"):
        cloud.put(name + suffix)
    cloud.put("d/f")
    assert cloud.env.isdir(f"{cloud.uri}/alone") and cloud.env.isdir(f"{cloud.uri}/d/empty")
    cloud.env.rmtree(f"{cloud.uri}/d")
    cloud.env.rmdir(f"{cloud.uri}/alone")
    assert cloud.names() == []


@pytest.mark.parametrize("size", [10, 3 * MIB])
def test_an_object_stored_with_gzip_encoding_gives_its_bytes(cloud, size):
    uri = cloud.put("a", stored := gzip.compress(DATA[:size]), encoding="gzip")
    with cloud.env.open_random_access(uri) as file:
        assert file.read(len(stored) - 9, 9) == stored[-9:]
    assert cloud.new_env().read_bytes(uri) == stored
    assert cloud.env.open(uri, "rb", compression="gzip").read() == DATA[:size]


CALLS = {
    "read": lambda env, top: env.read_bytes(f"{top}/d/a"),
    "exists": lambda env, top: env.exists(f"{top}/d/a"),
    "list": lambda env, top: env.listdir(f"{top}/d"),
    "write": lambda env, top: env.write_bytes(f"{top}/d/a", b"new").size,
    "copy": lambda env, top: env.copy(f"{top}/d/a", f"{top}/b") or env.read_bytes(f"{top}/b"),
    "rmtree": lambda env, top: env.rmtree(f"{top}/d") or env.exists(f"{top}/d/a"),
}
RESULTS = {
    "read": b"old",
    "exists": True,
    "list": ["a"],
    "write": 3,
    "copy": b"old",
    "rmtree": False,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("fault", [Fault.SLOW_DOWN, Fault.ERROR_500, Fault.RESET])
def test_a_passing_fault_is_retried_at_whichever_request(cloud, call, fault):
    for nth in range(1, 20):
        cloud.put("d/a", b"old")
        cloud.proxy.clear()
        rule = cloud.proxy.add(fault, nth=nth)
        assert CALLS[call](cloud.new_env(), cloud.uri) == RESULTS[call]
        if not rule.fired:
            break
    assert 1 < nth < 19


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("status", "error"),
    [(401, PermissionError), (403, PermissionError), (503, errors.UnavailableError)],
)
def test_a_lasting_fault_is_never_absence(cloud, call, status, error):
    cloud.put("d/a", b"old")
    cloud.proxy.answer(Response(status, []), times=None)
    with pytest.raises(error):
        CALLS[call](cloud.new_env(timeout=0.3), cloud.uri)


def test_a_silent_server_fails_at_the_timeout(cloud):
    cloud.proxy.add(Fault.STALL, times=None)
    with pytest.raises((errors.DeadlineExceededError, errors.UnavailableError)):
        cloud.new_env(timeout=0.5).read_bytes(f"{cloud.uri}/a")


def test_an_alarm_is_not_taken_for_a_network_fault(cloud):
    def ring(signum, frame):
        raise TimeoutError("mine")

    uri, main = cloud.put("a", b"old"), threading.get_ident()
    before = signal.signal(signal.SIGUSR1, ring)
    cloud.proxy.answer(lambda _: signal.pthread_kill(main, signal.SIGUSR1))
    try:
        with pytest.raises(TimeoutError, match=r"^mine$"):
            cloud.env.getsize(uri)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_cut_download_is_not_the_end(cloud):
    assert cloud.env.exists(uri := cloud.put("a", DATA[:MIB]))
    rule = cloud.proxy.add(Fault.CUT_BODY, times=4)
    assert cloud.env.read_bytes(uri) == DATA[:MIB]
    assert rule.fired == 4


def test_a_listing_that_breaks_off_raises(cloud):
    list(cloud.env.map(lambda i: cloud.env.write_bytes(f"{cloud.uri}/d/{i}", b""), range(1001)))
    cloud.proxy.answer(Response(404, []), method="GET", nth=2, times=None)
    with pytest.raises(errors.UnavailableError):
        cloud.new_env(timeout=1).glob(f"{cloud.uri}/d/*")


@pytest.mark.parametrize("mode", ["xb", "ab"])
def test_a_write_whose_reply_is_lost_lands_once(cloud, mode):
    old = b"old" if mode == "ab" else b""
    uri = cloud.put("a", old) if old else f"{cloud.uri}/a"
    rule = cloud.proxy.add(Fault.DROP_RESPONSE, method={"gs": "POST", "az": "PUT"}[cloud.scheme])
    with cloud.env.open(uri, mode) as file:
        file.write(b"new")
    assert rule.fired and cloud.get("a") == old + b"new"
    assert cloud.env.stat(uri).metadata == {}
    assert [stat.metadata for _, stat in cloud.env.scan(cloud.uri)] == [{}]


@pytest.mark.parametrize("data", [b"new", IN_PARTS], ids=["small", "in parts"])
def test_conditions_type_and_metadata(cloud, data):
    env, uri = cloud.env, f"{cloud.uri}/a"
    first = env.write_bytes(uri, b"old")
    given = {"content_type": "text/x-mine", "metadata": {"step": "7"}}
    second = env.write_bytes(uri, data, if_version=first.version, **given)
    assert (
        second
        == env.stat(uri)._replace(details={})
        == next(env.scan(cloud.uri))[1]._replace(details={})
    )
    assert (second.content_type, second.metadata) == ("text/x-mine", {"step": "7"})
    with pytest.raises(errors.AbortedError):
        env.write_bytes(uri, data[::-1], if_version=first.version)
    with pytest.raises(errors.AlreadyExistsError), env.open(f"{uri}x", "xb") as late:
        late.write(data)
        cloud.put("ax", b"early")
    assert cloud.get("a") == data and cloud.get("ax") == b"early"


@pytest.mark.parametrize("version", ["0", "1", '"0x1"'])
def test_if_version_never_creates(cloud, version):
    with pytest.raises(errors.AbortedError):
        cloud.env.write_bytes(f"{cloud.uri}/a", b"new", if_version=version)
    assert cloud.names() == []


def test_a_fault_in_a_large_upload_costs_one_part(cloud):
    rule = cloud.proxy.add(Fault.RESET, method="PUT", nth=2)
    cloud.env.write_bytes(f"{cloud.uri}/a", IN_PARTS)
    assert rule.fired and cloud.get("a") == IN_PARTS
    sizes = [record.request_bytes for record in cloud.proxy.records if not record.fault]
    assert sum(sizes) < len(IN_PARTS) + 1000


def test_old_versions_and_signing_are_refused(cloud):
    env, uri = cloud.env, cloud.put("a")
    for call in (env.list_versions, env.sign, lambda uri: env.read_bytes(uri, version_id="1")):
        with pytest.raises(errors.UnimplementedError):
            call(uri)


def test_a_copy_keeps_the_description_and_a_move_or_append_the_storage_too(cloud):
    env, top = cloud.env, cloud.uri
    cloud.put("a", gzip.compress(b"x"), {"step": "7"}, encoding="gzip", cold=True)
    env.copy(f"{top}/a", f"{top}/copy")
    env.copy(f"{top}/a", f"{top}/typed", content_type="text/x-mine")
    env.copy(f"{top}/a", f"{top}/tagged", metadata={"other": "8"})
    env.copy(f"{top}/a", f"{top}/bare", metadata={})
    env.rename(f"{top}/a", f"{top}/moved")
    with env.open(f"{top}/moved", "ab") as file:
        file.write(gzip.compress(b"y"))
    found = {uri.rpartition("/")[2]: stat for uri, stat in env.scan(top)}
    assert {name: stat.metadata for name, stat in found.items()} == {
        **{name: {"step": "7"} for name in ("copy", "typed", "moved")},
        "tagged": {"other": "8"},
        "bare": {},
    }
    assert found["typed"].content_type == "text/x-mine"
    assert {cloud.storage(name)[0] for name in found} == {"gzip"}
    assert cloud.storage("moved")[1]


def test_type_and_metadata_travel_between_the_clouds(gs, az):
    env = gs.env.with_scheme("az", tfio_fs.FsspecFileSystem(az.fs))
    env.write_bytes(f"{gs.uri}/a", b"data", content_type="text/x-mine", metadata={"step": "7"})
    env.move(f"{gs.uri}/a", f"{az.uri}/a")
    env.move(f"{az.uri}/a", f"{gs.uri}/b")
    assert env.stat(f"{gs.uri}/b")[4:6] == ("text/x-mine", {"step": "7"})


def test_a_copy_is_of_the_version_seen_and_may_refuse_to_replace(cloud):
    env, source = cloud.env, cloud.put("a", b"old")
    store, seen = env.get_filesystem(cloud.scheme), env.stat(source)
    paths = f"/{cloud.name}/a", f"/{cloud.name}/b"
    cloud.put("b", b"precious")
    with pytest.raises(FileExistsError):
        store.copy(*paths, seen, True, int)
    cloud.put("a", b"new")
    with pytest.raises(errors.AbortedError):
        store.copy(*paths, seen, False, int)
    assert cloud.get("b") == b"precious"


def test_an_unchanged_file_is_not_fetched_again(cloud):
    uri = cloud.put("a", DATA[:100_000])
    cloud.env.read_bytes(uri)
    [again] = cloud.requests_of(lambda: cloud.env.read_bytes(uri))
    assert again.response_bytes < 2000


def test_buckets_are_listed_and_a_missing_one_is_not_made(cloud):
    assert cloud.name in cloud.env.listdir(f"{cloud.scheme}://")
    assert not cloud.env.exists(f"{cloud.uri}-not")
    with pytest.raises(errors.NotFoundError):
        cloud.env.write_bytes(f"{cloud.uri}-not/a", b"")


def test_an_instance_pickles(cloud):
    with cloud.env.open_random_access(cloud.put("a", b"data")) as file:
        assert pickle.loads(pickle.dumps(cloud.env)).read_bytes(f"{cloud.uri}/a") == file.read(0, 4)


def test_both_sides_of_a_fork_read_and_exit(cloud):
    assert processes.run(processes.FORKING, cloud.put("a", DATA), **cloud.variables) == "done"


def test_a_file_left_open_is_published_at_exit(cloud):
    processes.run(processes.LEFT_OPEN, f"{cloud.uri}/a", **cloud.variables)
    assert cloud.get("a") == b"at exit"


def test_an_endpoint_that_is_down_is_unavailable(cloud):
    with pytest.raises(errors.UnavailableError):
        tfio_fs.Env().exists(f"{cloud.uri}/a")  # at loopback.NOWHERE
