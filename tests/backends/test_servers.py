"""What sftp:// and ftp:// promise."""

import contextlib
import logging
import os
import pickle
import random
import subprocess
import sys
import traceback

import fsspec
import pytest
from backends import loopback, processes
from backends.loopback import PASSWORD, USER

import tfio_fs
from tfio_fs import errors
from tfio_fs.testing import servers

MIB = 1 << 20
DATA = random.Random(0).randbytes(8 * MIB)
only_ftp = pytest.mark.parametrize("protocol", ["ftp"])


@pytest.fixture(params=["sftp", "ftp"])
def protocol(request):
    return request.param


@contextlib.contextmanager
def serving(protocol, folder, *habits, port=None):
    with loopback.script(protocol, folder, *habits, port=port) as port:
        yield f"{protocol}://{USER}:{PASSWORD}@127.0.0.1:{port}"


@pytest.fixture
def top(protocol, tmp_path):
    """The URL of a server of `tmp_path`."""
    with serving(protocol, tmp_path) as url:
        yield url


@pytest.fixture
def env():
    return tfio_fs.Env(timeout=10)


def put(path, data=b""):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def test_a_url_means_what_it_does_to_fsspec_open(env, top, tmp_path):
    put(tmp_path / "d" / "a", DATA)
    with fsspec.open(f"{top}/d/a") as theirs:
        assert env.read_bytes(f"{top}/d/a") == theirs.read() == DATA
    assert env.glob(f"{top}/*/*") == [f"{top}/d/a"]
    assert env.listdir(top) == env.listdir(f"{top}/..") == ["d"]


def test_each_host_has_its_own_files(env, protocol, top, tmp_path_factory, tmp_path):
    put(tmp_path / "a", b"data")
    with serving(protocol, other := tmp_path_factory.mktemp("other")) as elsewhere:
        env.move(f"{top}/a", f"{elsewhere}/a")
    assert (other / "a").read_bytes() == b"data" and not os.listdir(tmp_path)


@pytest.mark.parametrize("given", ["instance", "host", "login"])
def test_options_may_stand_for_parts_of_the_url(env, protocol, top, tmp_path, given):
    put(tmp_path / "a", b"data")
    login, place = {"username": USER, "password": PASSWORD}, top.rpartition("@")[2]
    host = {"host": "127.0.0.1", "port": int(place.partition(":")[2])}
    if given == "instance":
        store = tfio_fs.FsspecFileSystem(fsspec.filesystem(protocol, **host, **login))
    else:
        store = tfio_fs.FsspecFileSystem(protocol, **login, **(host if given == "host" else {}))
    env.register_scheme("mine", store)
    uri = f"mine://{place}/a" if given == "login" else "mine://a"
    assert env.read_bytes(uri) == pickle.loads(pickle.dumps(env)).read_bytes(uri) == b"data"


def test_a_failed_login_says_why_and_hides_the_password(protocol, top, caplog):
    caplog.set_level(logging.DEBUG, "tfio_fs")
    for url, error in [
        (top.replace(PASSWORD, f"{PASSWORD}x"), errors.UnauthenticatedError),
        (top.replace(PASSWORD, f"{PASSWORD}/x"), errors.InvalidArgumentError),
        (top.rpartition(":")[0] + f":{servers.free_port()}", errors.UnavailableError),
        (f"{protocol}://", errors.InvalidArgumentError),
    ]:
        with pytest.raises(error) as caught:
            tfio_fs.Env(timeout=5).exists(f"{url}/a")
        assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_refusal_is_not_absence(env, top, tmp_path):
    put(tmp_path / "locked" / "a")
    for call in (env.exists, env.read_bytes, env.remove):
        with pytest.raises(PermissionError):
            call(f"{top}/locked/a")


def test_of_processes_that_create_one_file_one_wins(top, tmp_path):
    code = """if True:
        import sys, tfio_fs
        print(tfio_fs.exists(sys.argv[1]), flush=True), input()
        for name in range(10):
            try:
                tfio_fs.write_bytes(f"{sys.argv[1]}/{name}", sys.argv[2].encode(), overwrite=False)
                print(name)
            except FileExistsError:
                pass
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", code, top]
    racers = {who: subprocess.Popen([*command, who], **pipes) for who in "abc"}
    assert [racer.stdout.readline() for racer in racers.values()] == ["True\n"] * 3
    for racer in racers.values():
        print(file=racer.stdin, flush=True)
    won = [(name, who) for who, racer in racers.items() for name in racer.communicate()[0].split()]
    assert sorted(won) == sorted((path.name, path.read_text()) for path in tmp_path.iterdir())
    assert len(won) == 10 and not any(racer.returncode for racer in racers.values())


def test_an_overwrite_keeps_the_permissions(env, top, tmp_path):
    put(tmp_path / "a", b"old").chmod(0o600)
    before = (tmp_path / "a").stat()
    env.write_bytes(f"{top}/a", b"new")
    after = (tmp_path / "a").stat()
    assert after.st_mode == before.st_mode and after.st_ino != before.st_ino


def test_a_write_that_fails_halfway_changes_nothing(env, top, tmp_path):
    old = put(tmp_path / "full" / "a", b"old")
    with pytest.raises(OSError):
        tfio_fs.Env(timeout=1).write_bytes(f"{top}/full/a", DATA[: 2 * MIB])
    assert old.read_bytes() == b"old" and os.listdir(old.parent) == ["a"]


def test_a_file_is_written_in_place_where_no_new_name_is_allowed(env, top, tmp_path):
    old = put(tmp_path / "fixed" / "a", b"old")
    env.write_bytes(f"{top}/fixed/a", b"new")
    assert old.read_bytes() == b"new"
    with pytest.raises(PermissionError):
        env.write_bytes(f"{top}/fixed/b", b"new", overwrite=False)


def test_a_server_without_the_extensions(env, protocol, tmp_path):
    put(tmp_path / "d" / "a", b"old").chmod(0o600)
    with serving(protocol, tmp_path, "plain") as top:
        env.write_bytes(f"{top}/d/a", b"longer")
        env.write_bytes(f"{top}/d/b", b"1", overwrite=False)
        env.write_bytes(f"{top}/d/ c", b"22")
        assert env.read_bytes(f"{top}/d/a") == b"longer" and not env.exists(f"{top}/d/x")
        (tmp_path / "d" / "link").symlink_to("a")
        assert [stat.size for _, stat in sorted(env.scan(f"{top}/d"))] == [2, 6, 1, 6]
    assert (tmp_path / "d" / "a").stat().st_mode & 0o777 == 0o600


def test_calls_carry_on_after_the_server_restarts(env, protocol, tmp_path):
    put(tmp_path / "a", DATA)
    port = servers.free_port()
    with serving(protocol, tmp_path, port=port) as top:
        reader, writer = env.open_random_access(f"{top}/a"), env.open(f"{top}/b", "xb")
        writer.write(b"new")
    with serving(protocol, tmp_path, port=port):
        writer.close()
    with serving(protocol, tmp_path, port=port), reader:
        assert reader.read(7 * MIB, 9) == DATA[7 * MIB :][:9]
    assert (tmp_path / "b").read_bytes() == b"new"
    with pytest.raises(errors.UnavailableError):
        tfio_fs.Env(timeout=0.3).exists(f"{top}/a")


def test_a_handle_notices_a_change_in_place(env, top, tmp_path):
    put(tmp_path / "a", DATA)
    with env.open_random_access(f"{top}/a") as file:
        put(tmp_path / "a", DATA[1:])
        with pytest.raises(errors.AbortedError):
            file.read(4 * MIB, 9)


def test_an_interrupt_leaves_no_file_and_a_usable_connection(env, top, tmp_path):
    def interrupt_once_bytes_have_arrived(frame, event, argument):
        if event == "call" and any(path.stat().st_size for path in tmp_path.iterdir()):
            raise KeyboardInterrupt

    sys.setprofile(interrupt_once_bytes_have_arrived)
    try:
        with pytest.raises(KeyboardInterrupt):
            env.write_bytes(f"{top}/a", DATA * 16)
    finally:
        sys.setprofile(None)
    assert env.listdir(top) == []


def test_both_sides_of_a_fork_read_and_exit(top, tmp_path):
    put(tmp_path / "a", DATA)
    assert processes.run(processes.FORKING, f"{top}/a") == "done"


def test_a_file_left_open_is_published_at_exit(protocol, top, tmp_path):
    if protocol == "sftp" and sys.version_info[:2] == (3, 12):
        pytest.skip("paramiko needs a thread, and Python 3.12 starts none at exit")
    processes.run(processes.LEFT_OPEN, f"{top}/a")
    assert (tmp_path / "a").read_text() == "at exit"


def test_options_that_the_protocol_lacks_are_refused(env, top, tmp_path):
    for option in ({"if_version": "1"}, {"content_type": "text/plain"}, {"metadata": {"a": "b"}}):
        with pytest.raises(errors.UnimplementedError):
            env.write_bytes(f"{top}/a", b"", **option)
    assert not os.listdir(tmp_path)


def test_rmtree_does_not_follow_a_link(env, top, tmp_path):
    kept = put(tmp_path / "kept" / "a", b"precious")
    put(tmp_path / "d" / "f")
    (tmp_path / "d" / "link").symlink_to("../kept")
    (tmp_path / "link").symlink_to("kept")
    env.rmtree(f"{top}/d")
    env.rmtree(f"{top}/link")
    assert kept.read_bytes() == b"precious" and os.listdir(tmp_path) == ["kept"]


def test_a_write_goes_through_a_link(env, top, tmp_path):
    target = put(tmp_path / "d" / "a", b"old")
    (tmp_path / "link").symlink_to("d/a")
    env.write_bytes(f"{top}/link", b"new")
    assert target.read_bytes() == b"new" and (tmp_path / "link").is_symlink()


def test_copytree_follows_a_link_behind_a_link(env, top, tmp_path, tmp_path_factory):
    for name, target in ("a", "../b"), ("b", "../c"):
        put(tmp_path / name / "f")
        (tmp_path / name / "link").symlink_to(target)
    put(tmp_path / "c" / "f", b"deep")
    env.copytree(f"{top}/a", copy := tmp_path_factory.mktemp("copy"))
    assert (copy / "link" / "link" / "f").read_bytes() == b"deep"


@only_ftp
@pytest.mark.parametrize("name", ["x\r\nDELE a", "n" * 5000], ids=["line break", "long"])
def test_a_name_cannot_become_two_commands(env, top, tmp_path, name):
    put(tmp_path / "a")
    with pytest.raises(errors.InvalidArgumentError):
        env.exists(f"{top}/{name}")
    assert env.listdir(top) == ["a"]


@only_ftp
def test_a_listing_that_cannot_be_read_is_not_an_empty_one(env, protocol, tmp_path):
    put(tmp_path / "dos" / "a")
    with serving(protocol, tmp_path, "plain") as top, pytest.raises(errors.UnimplementedError):
        env.listdir(f"{top}/dos")
