"""The command, as real processes."""

import contextlib
import fcntl
import json
import os
import pty
import random
import signal
import struct
import subprocess
import sys
import termios
import time
import urllib.request
from pathlib import Path

import pytest
import trustme
from support.faultproxy import Fault

import tfio_fs
from tfio_fs.testing import servers

MIB = 1 << 20
COMMAND = [sys.executable, "-m", "tfio_fs"]
PLUGIN = """
import tfio_fs

class Echo(tfio_fs.FileSystem):
    def stat(self, path):
        if path == "/bug":
            raise KeyError("a bug")
        return tfio_fs.FileStat(len(path), is_directory=path == "/")

    def read(self, path, offset, n):
        return path.encode()[offset : offset + n]

    def list_dir(self, path, prefix):
        return [tfio_fs.Entry("one")]
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", f"{tmp_path}-cache")


@pytest.fixture
def s3(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.proxy.url)
    return s3


def run(*words, stdin=b""):
    done = subprocess.run([*COMMAND, *words], input=stdin, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def lines(*words):
    return run(*words).decode().splitlines()


def fail(*words, status=1):
    """The one line of an error."""
    done = subprocess.run([*COMMAND, *words], input="", capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == status and line.startswith("tfio-fs: ")
    return line


def on_terminal(*words):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    with subprocess.Popen([*COMMAND, *words], stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):  # EIO is its end
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def fill(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def tree(top="."):
    files = (path for path in Path(top).rglob("*") if path.is_file())
    return {str(path.relative_to(top)): path.read_text() for path in files}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_both_spellings_give_the_version():
    script = subprocess.check_output([Path(sys.executable).with_name("tfio-fs"), "--version"])
    assert script == run("--version") == f"tfio-fs {tfio_fs.__version__}\n".encode()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "argparse" in imported and not imported & {"botocore", "fsspec", "tqdm", "pytest"}
    assert "tfio_fs.trees.differences" not in imported


def test_ls():
    fill("a.txt", "d/b.txt", "d/e/c.md", "[a].txt")
    assert lines("ls") == ["[a].txt", "a.txt", "d/"]
    assert lines("ls", "-R", "d") == ["b.txt", "e/", "e/c.md"]
    assert lines("ls", "d/**/*.*", "[a].txt") == ["d/b.txt", "d/e/c.md", "[a].txt"]
    size, day, _, name = lines("ls", "-l", "a.txt")[0].split()
    modified = time.localtime(os.stat("a.txt").st_mtime)
    assert (size, day, name) == ("5", time.strftime("%Y-%m-%d", modified), "a.txt")
    assert "nothing matches" in fail("ls", "*.none")


def test_sizes_for_people_and_du():
    fill("d/a", "d/e/b.md")
    Path("d/large").write_bytes(bytes(1536))
    os.symlink("large", "d/link")
    assert lines("ls", "-h", "d/large")[0].split()[:2] == ["1.5", "KiB"]
    assert lines("du", "d", "d/[ae]") == ["1547\td", "3\td/a", "8\td/e"]
    assert lines("du", "-sh") == ["1.5 KiB\t."]
    assert "missing" in fail("du", "missing")


def test_du_costs_one_listing(s3):
    for key in ("d/a", "d/e/b", "d2"):
        s3.put(key, b"123")
    uri = f"{s3.uri}/d"
    assert json.loads(run("du", "--json", uri)) == [{"uri": uri, "size": 6, "files": 2}]
    assert len(s3.requests) == 1


def test_presign(s3):
    (url,) = lines("presign", "--expires-in", "90", s3.put("a b", b"data"))
    assert "X-Amz-Expires=90&" in url and urllib.request.urlopen(url).read() == b"data"
    (url,) = lines("presign", "--method", "put", f"{s3.uri}/new")
    urllib.request.urlopen(urllib.request.Request(url, b"sent", method="PUT")).close()
    assert s3.get("new") == b"sent"
    assert "--expires-in" in fail("presign", "--expires-in", "0", "f", status=2)


def test_json_and_stat(s3):
    uri = s3.put("d/f\n", b"abc")
    rows = json.loads(run("ls", "-R", "--json", s3.uri))
    assert [(row["name"], row["uri"], row["type"], row["size"]) for row in rows] == [
        ("d", f"{s3.uri}/d", "directory", 0),
        ("d/f\n", uri, "file", 3),
    ]
    assert json.loads(run("--json", "stat", uri))["version"] == s3.env.stat(uri).version
    assert "size:     3" in lines("stat", uri)


def test_cat():
    Path("f").write_bytes(b"0123456789")
    assert run("cat", "f", "-", "f", stdin=b"|") == b"0123456789|0123456789"
    assert run("cat", "--offset", "2", "--length", "3", "f", "-", stdin=b"abcdef") == b"234cde"
    assert run("cat", "--offset", "1KiB", "f") == b""
    fail("cat", "--offset", "-1", "f", status=2)


def test_standard_input_and_output(s3):
    data = random.Random(0).randbytes(3 * MIB)
    run("cp", "-", f"{s3.uri}/f", stdin=data)
    assert run("mv", f"{s3.uri}/f", "-") == data == run("cp", "-", "-", stdin=data)
    fail("cp", "-", "other", f"{s3.uri}/d")
    assert (s3.keys(), tree()) == ([], {})


def test_cp_of_files():
    fill("a", "d/old")
    run("cp", "a", "b")
    run("cp", "a", "d")
    run("cp", "[b]", "d")
    assert tree("d") == {"a": "a", "b": "a", "old": "d/old"}
    run("cp", "-n", "d/old", "a")
    assert "already exists" in fail("mv", "-n", "d/old", "a")
    assert "-r" in fail("cp", "d", "e")
    fail("cp", "a", "missing/")
    run("cp", "a", "./a")
    assert sorted(os.listdir()) == ["a", "b", "d"] and Path("a").read_text() == "a"


def test_cp_looks_at_its_target_once(s3):
    fill("f")
    run("cp", "f", f"{s3.uri}/f")
    assert [request.method for request in s3.requests] == ["GET", "PUT"]  # a listing, and the write


def test_cp_of_one_small_object_is_one_request(s3):
    run("cp", s3.put("f", b"data"), "f")
    assert tree() == {"f": "data"} and len(s3.requests) == 1


def test_cp_n_skips_what_exists_and_copies_the_rest(s3):
    fill("a/1", "a/d/2", "a/3", "b/1")
    os.symlink("1", "b/3")
    s3.put("b/1", b"old")
    run("cp", "-rn", "a", "b")
    run("cp", "-rn", "a", f"{s3.uri}/b")
    assert tree("b") == {"1": "b/1", "3": "b/1", "d/2": "a/d/2"}
    assert list(map(s3.get, s3.keys())) == [b"old", b"a/3", b"a/d/2"]
    assert "already exists" in fail("cp", "-n", "-", "b/1")  # the input would be lost


def test_cp_sets_type_and_metadata(s3):
    fill("d/f.txt")
    kind = ["--content-type", "text/csv"]
    run("cp", *kind, "--metadata", "a=1,2,b=x=y", "d/f.txt", f"{s3.uri}/file")
    run("cp", *kind, "--metadata", '{"a": "1,2", "b": "x=y"}', "-", f"{s3.uri}/piped")
    run("cp", *kind, "--metadata", "a=1,2", "--metadata", "b=x=y", "-r", "d", f"{s3.uri}/tree")
    found = [s3.env.stat(f"{s3.uri}/{key}") for key in ("file", "piped", "tree/f.txt")]
    assert [stat[4:6] for stat in found] == [("text/csv", {"a": "1,2", "b": "x=y"})] * 3
    assert "--content-type" in fail("cp", *kind, "d/f.txt", "local")
    assert "--metadata" in fail("cp", "--metadata", "a=1", "d/f.txt", "local")
    assert "--metadata" in fail("cp", "--metadata", "a=1", "d/f.txt", "-")
    assert "a=1,b=2" in fail("cp", "--metadata", "a", "d/f.txt", "local", status=2)


def test_sync(s3):
    fill("d/a", "d/e/b")
    s3.put("d/extra", b"123")
    words = ["sync", "--delete", "d", f"{s3.uri}/d"]
    assert lines(*words, "--dry-run") == ["copy a", "copy e/b", "delete extra"]
    assert s3.keys() == ["d/extra"]
    done = [json.loads(line) for line in lines(*words, "--json")]
    assert len(done) == 3 and done[2] == {"action": "delete", "name": "extra", "size": 3}
    s3.proxy.clear()
    assert run(*words) == b"" and len(s3.requests) == 1
    assert run("sync", "-q", f"{s3.uri}/d", "copy") == b"" and tree("copy") == tree("d")
    assert "missing" in fail("sync", "--delete", "missing", "copy")


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        ("--exclude * --include *.txt", "a.txt d/b.txt"),
        ("--include *.txt --exclude *", ""),
        ("--include *.txt --exclude d/*", "a.txt"),
        ("--exclude d/* --include *.log", "a.txt d/c.log"),
    ],
)
def test_the_last_rule_of_a_sync_wins(rules, wanted):
    fill("src/a.txt", "src/d/b.txt", "src/d/c.log")
    run("sync", "src", "dst", *rules.split())
    assert sorted(tree("dst")) == wanted.split()


def test_the_flags_of_aws_go_before_or_after_and_beat_variables(s3, monkeypatch):
    uri = s3.put("f", b"data")
    Path("keys").write_text(
        "[work]\naws_access_key_id={}\naws_secret_access_key={}".format(*servers.KEYS)
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    endpoint, rest = (
        ["--endpoint-url", s3.proxy.url],
        ["--profile", "work", "--region", "eu-west-3"],
    )
    assert run(*endpoint, "cat", *rest, uri) == b"data"
    assert run(*rest, "cat", uri.replace("s3:", "s3a:"), *endpoint) == b"data"
    assert ["/eu-west-3/" in r.headers["authorization"] for r in s3.requests] == [True, True]
    assert "must not be empty" in fail("--endpoint-url", "", "cat", uri, status=2)


def test_a_public_bucket_needs_no_keys(s3, monkeypatch):
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    rule["Resource"] = f"arn:aws:s3:::{s3.name}/*"
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    s3.admin.put_bucket_policy(Bucket=s3.name, Policy=policy)
    uri = s3.put("anonymous=True", b"data")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    line = fail("cat", uri)
    assert uri in line and "--no-sign-request" in line and line.count("anonymous") == 1
    assert run("cat", "--no-sign-request", uri) == b"data"


def test_an_unknown_authority_names_its_flag(minio):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    os.mkdir("certs")
    issued.cert_chain_pems[0].write_to_path("certs/public.crt")
    issued.private_key_pem.write_to_path("certs/private.key")
    with servers.minio(certs=os.path.abspath("certs")) as endpoint:
        words = ["--endpoint-url", endpoint, "ls", "s3://"]
        line = fail(*words)
        assert "--ca-bundle" in line and "ca_file" not in line
        assert run(*words, "--ca-bundle", "ca.pem") == b""


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("-v cp f s3://key:hush/hush@bucket/k", 1),
        ("rm -f s3://key:hush@bucket/*", 1),
        ("--endpoint-url http://key:hush@127.0.0.1:9 ls s3://bucket", 1),
        ("sync a b s3://key:hush@bucket", 2),
    ],
)
def test_no_secret_reaches_a_message(words, status):
    fill("f")
    line = fail(*words.split(), status=status)
    assert "hush" not in line and (status == 2 or "--profile" in line)


def test_a_signed_url_is_no_pattern_however_long(s3):
    url = s3.env.sign(s3.put("f", b"data"))
    assert "Signature" not in fail("cp", f"{url}&padding={'x' * 2000}", ".")
    run("cp", url, ".")
    assert tree() == {"f": "data"}


def test_a_final_slash_never_names_a_file():
    fill("f", "g", "d/h")
    for words in ("mv f new/", "cp f g/", "mv d g/", "cp - new/", "rm f/", "rm -rf f/", "mv f/ -"):
        fail(*words.split())
    assert tree() == {"f": "f", "g": "g", "d/h": "d/h"}


def test_a_final_slash_chooses_the_directory_on_a_flat_store(moto_bucket, monkeypatch):
    s3 = moto_bucket
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    for key in ("d", "d/a"):
        s3.put(key, key.encode())
    run("cp", "-r", f"{s3.uri}/d/", "copy")
    assert tree() == {"copy/a": "d/a"}
    run("mv", "copy/a", f"{s3.uri}/archive/")
    run("rm", "-r", f"{s3.uri}/[d]/")
    assert s3.keys() == ["archive/a", "d"]


def test_cp_of_a_tree_gives_the_same_tree_twice(s3):
    fill("a/f", "a/d/g #?%")
    os.mkdir("a/empty")
    for _ in range(2):
        run("cp", "-r", "a", f"{s3.uri}/b")
        run("cp", "-r", f"{s3.uri}/b", "c")
    assert tree("c") == tree("a") and os.path.isdir("c/empty")


def test_cp_of_a_tree_nests_in_what_is_spelled_as_a_directory(s3):
    fill("x/a/f", "x/b/g", "slash/old")
    run("cp", "-r", "x/a", "slash/")
    run("cp", "-r", "x/a", "x/b", "slash")
    run("cp", "-r", "x/a", ".")
    run("cp", "-r", "x/a", s3.uri)
    assert sorted(tree("slash")) == ["a/f", "b/g", "old"]
    assert tree("a") == {"f": "x/a/f"} and s3.keys() == ["a/f"]
    assert "inside the source" in fail("cp", "-r", "x", "x/a/in")


def test_mv(s3):
    fill("a/f", "a/d/g", "b[1]", "b1")
    run("mv", "-r", "a", f"{s3.uri}/a")
    run("mv", "b[1]", f"{s3.uri}/a")
    fail("mv", "b*", "c")
    assert (s3.keys(), tree()) == (["a/b[1]", "a/d/g", "a/f"], {"b1": "b1"})


def test_mv_deletes_nothing_until_all_is_copied(s3, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    fill("a/1", "a/2", "a/3")
    s3.proxy.add(Fault.ERROR_500, method="PUT", contains="/a/3", times=None)
    fail("mv", "-r", "a", f"{s3.uri}/a")
    assert len(tree("a")) == 3


def test_mv_never_replaces_what_it_just_moved():
    fill("x/f", "y/f", "d/old")
    fail("mv", "x/f", "y/f", "d")
    assert tree() == {"x/f": "x/f", "y/f": "y/f", "d/old": "d/old"}


def test_rm_and_mkdir():
    fill("f", "d/g", "kept")
    fail("rm", "d")
    fail("rm", "-r", "d/..")
    fail("rm", "missing", "f")
    run("rm", "-rf", "d", "missing")
    fail("mkdir", "a/b")
    run("mkdir", "-p", "a/b", "a")
    fail("mkdir", "a")
    assert sorted(map(str, Path().rglob("*"))) == ["a", "a/b", "kept"]


def test_rm_of_patterns():
    fill("d/a.tmp", "d/b.tmp", "d/keep", "d/e.tmp/f", "d/[k]eep")
    before = tree()
    shown = lines("rm", "-r", "--dry-run", "d/*.tmp", "d/keep")
    wanted = ["d/a.tmp", "d/b.tmp", "d/e.tmp/f", "d/e.tmp/", "d/keep"]
    assert shown == [f"delete {name}" for name in wanted]
    assert "is a directory" in fail("rm", "--dryrun", "d") and tree() == before
    assert "d/e.tmp: is a directory" in fail("rm", "-f", "d/*.tmp", "d/[k]eep", "d/*.none")
    assert sorted(tree("d")) == ["e.tmp/f", "keep"]
    assert "nothing matches" in fail("rm", "d/*.none")
    run("rm", "-r", "d/**")
    assert os.listdir("d") == []


def test_rm_of_a_pattern_makes_no_request_for_each_file(s3):
    for name in [*(f"{n}.tmp" for n in range(20)), "keep"]:
        s3.put(f"d/{name}")
    run("rm", "-f", f"{s3.uri}/d/*.tmp")
    assert s3.keys() == ["d/keep"] and len(s3.requests) <= 6


def test_rm_spares_a_root_unless_told(s3):
    s3.put("d/f")
    for root in (s3.uri, f"{s3.uri}/", f"{s3.uri}/d/../", "memory://"):
        assert "--no-preserve-root" in fail("rm", "-rf", root)
    assert s3.keys() == ["d/f"]
    run("rm", "-r", "--no-preserve-root", s3.uri)
    assert s3.keys() == []


def test_a_plugin_gets_the_command(monkeypatch):
    Path("echo-1.dist-info").mkdir()
    Path("echo-1.dist-info/METADATA").write_text("Name: echo\nVersion: 1\n")
    Path("echo-1.dist-info/entry_points.txt").write_text("[tfio_fs.schemes]\necho = echo:Echo\n")
    Path("echo.py").write_text(PLUGIN)
    monkeypatch.setenv("PYTHONPATH", os.getcwd(), prepend=os.pathsep)
    assert lines("ls", "echo://") == ["one"] and run("cat", "echo://one") == b"/one"
    run("cp", "-r", "echo://", "copy")
    assert tree("copy") == {"one": "/one"}
    assert "does not offer" in fail("rm", "echo://one")
    assert "KeyError" in fail("stat", "echo://bug")
    schemes = {row["scheme"]: row for row in json.loads(run("schemes", "--json"))}
    assert (schemes["echo"]["offers"], schemes["s3"]["origin"]) == (["read", "list"], "built in")
    assert ["echo", "read,", "list", "package", "echo"] in map(str.split, lines("schemes"))


def test_cache(s3, monkeypatch):
    assert "TFIO_FS_CACHE_DIR" in fail("cache", "size")
    fill("cache/mine")
    monkeypatch.setenv("TFIO_FS_CACHE_DIR", "cache")
    run("cat", s3.put("f", bytes(MIB)))
    assert json.loads(run("cache", "size", "--json"))["bytes"] >= MIB
    monkeypatch.delenv("TFIO_FS_CACHE_DIR")
    run("cache", "clear", "--dir", "cache")
    assert lines("cache", "size", "--dir", "cache")[0].startswith("0 of ")
    assert Path("cache/mine").exists()


@pytest.mark.parametrize("uri", ["missing\nname", "nosuch://x", "memory://x", "file://host/x"])
def test_an_error_is_one_line_that_names_the_uri(uri):
    assert uri.replace("\n", "\\n") in fail("cat", uri)


def test_verbose_logs_each_request(s3):
    command = [*COMMAND, "-v", "cat", s3.put("f", b"data")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    requests = [line for line in done.stderr.splitlines() if line.startswith("tfio_fs.s3:")]
    assert done.stdout == "data" and len(requests) == len(s3.requests) == 1


@pytest.mark.parametrize("words", [["cat", "f"], ["cp", "f", "-"], ["mv", "f", "-"], ["ls"]])
def test_a_closed_pipe_is_quiet(words):
    fill("f")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr, tree()) == (128 + signal.SIGPIPE, b"", {"f": "f"})


def interrupt(words, when, number=signal.SIGINT, **streams):
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, **streams) as process:
        try:
            wait_until(when)
            process.send_signal(number)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 128 + number)
        finally:
            process.kill()


@pytest.mark.parametrize("words", [["d/f", "d/f"], ["d", "d", "-r"]], ids=["file", "tree"])
def test_ctrl_c_leaves_no_partial_download(s3, words):
    fill("d/f")
    s3.put("d/f", bytes(20 * MIB))
    rule = s3.proxy.add(Fault.STALL_BODY, method="GET", contains="/d/f", nth=2, times=None)
    interrupt(
        ["mv" if len(words) == 2 else "cp", f"{s3.uri}/{words[0]}", *words[1:]], lambda: rule.fired
    )
    assert tree() == {"d/f": "d/f"} and s3.keys() == ["d/f"]


def test_an_interrupted_sync_strands_nothing_and_the_next_one_finishes(s3):
    fill(*(f"d/{n}" for n in range(200)))
    s3.env.copytree("d", f"{s3.uri}/d")
    fill("copy/extra")
    s3.proxy.add(Fault.STALL, method="GET", contains="/d/", nth=200, times=None)
    words = ["sync", "--delete", f"{s3.uri}/d", "copy"]
    interrupt(words, lambda: len(os.listdir("copy")) > 20, signal.SIGTERM)
    left = tree("copy")
    assert left.pop("extra") and left.items() < tree("d").items()
    s3.proxy.clear()
    run(*words)
    assert tree("copy") == tree("d")
    assert len({request.target for request in s3.requests}) == 1 + 200 - len(left)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_discards_what_came_from_standard_input(number):
    fill("f")
    reading, writing = os.pipe()
    with open(reading) as theirs, open(writing, "wb", 0) as ours:
        interrupt(["cp", "-", "f"], lambda: ours.write(bytes(2 * MIB)), number, stdin=theirs)
    assert tree() == {"f": "f"}


def test_a_signal_is_not_held_up_by_a_full_pipe():
    fill(*(f"{n:0200}" for n in range(100)))
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    with open(reading, "rb", 0) as ours, open(writing, "wb") as theirs:
        interrupt(["ls"], lambda: ours.read(1), signal.SIGTERM, stdout=theirs)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("source", ["d/1", "d"], ids=["file", "tree"])
def test_ctrl_c_leaves_no_partial_upload(s3, source, number):
    os.mkdir("d")
    for name in ("d/1", "d/2"):
        Path(name).write_bytes(bytes(20 * MIB))
    stalls = [
        s3.proxy.add(Fault.STALL, method="PUT", contains=f"/{name}?", times=None)
        for name in ("d/1", "d/2")
        if name.startswith(source)
    ]
    words = ["cp", "-r", source, f"{s3.uri}/{source}"]
    interrupt(words, lambda: all(rule.fired for rule in stalls), number)
    assert s3.keys() == []
    assert s3.uploads("d/1") == s3.uploads("d/2") == []


def test_ctrl_c_is_heard_by_any_thread(s3):
    s3.put("d/f")
    rule = s3.proxy.add(Fault.STALL, method="HEAD", times=None)
    program = (
        "import signal, sys, threading, tfio_fs.cli\n"
        "def interrupt():\n"
        "    sys.stdin.readline()\n"
        "    signal.pthread_kill(threading.get_ident(), signal.SIGINT)\n"
        "threading.Thread(target=interrupt).start()\n"
        "sys.exit(tfio_fs.cli.main())"
    )
    command = [sys.executable, "-c", program, "stat", f"{s3.uri}/d/f"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            wait_until(lambda: rule.fired)
            process.communicate(b"\n", timeout=20)
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGINT


def test_control_characters_are_escaped_on_a_terminal_only():
    name = b"\xc3\xa9\x1b[31m\n\xc2\x9b\xff"
    open(name, "w").close()
    assert on_terminal("ls") == "é\\x1b[31m\\n\\x9b\\udcff\r\n"
    assert run("ls") == name + b"\n"


def test_a_long_copy_shows_progress_on_a_terminal_only(s3):
    uri = s3.put("f", bytes(4 * MIB))
    s3.proxy.add(Fault.STALL, method="HEAD", times=None, seconds=0.6)
    shown = on_terminal("cp", uri, "f")
    assert "100%" in shown and "iB/s" in shown and "<00:00" in shown
    assert on_terminal("cp", "-q", uri, "f") == "" == run("cp", uri, "f").decode()


def test_a_flag_may_stand_between_operands():
    for name in "ab":
        Path(name).touch()
    Path("d").mkdir()
    words = ["--json", "rm", "a", "--dry-run", "b"]
    shown = subprocess.check_output([*COMMAND, *words], text=True).splitlines()
    assert [json.loads(line) for line in shown] == [{"action": "delete", "uri": n} for n in "ab"]
    subprocess.run([*COMMAND, "cp", "a", "b", "-q", "d"], check=True)
    assert sorted(os.listdir("d")) == ["a", "b"]
    assert "use -r" in fail("rm", "d")
