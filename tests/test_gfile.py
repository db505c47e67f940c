"""gfile against TensorFlow's outcomes, its documented rules, and the right result for its bugs.

In gfile_data/, scenarios.json and the "tensorflow" column of tensorflow-bugs.json were recorded on
TensorFlow. The other outcomes are written from the rules in docs/gfile.md.
"""

import gc
import inspect
import json
import pickle
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.replay import Run

import tfio_fs
from tfio_fs import errors, gfile
from tfio_fs.testing import servers

DATA = Path(__file__).parent / "gfile_data"
SCENARIOS = {
    f"{path.stem}/{name}": scenario
    for path in sorted(DATA.glob("*.json"))
    for name, scenario in json.loads(path.read_text()).items()
}
BELOW_FILE = {"error": "FailedPreconditionError"}

#: Where parents are implicit, a write checks neither its parents nor its own name.
IMPLICIT_PARENTS = {
    "scenarios/open/write_missing_parent": ["$f", None, {}],
    "scenarios/open/write_parent_is_file": ["$f", None, {"f": "x"}],
    "scenarios/open/append_missing_parent": ["$f", None, {}],
    "scenarios/open/append_parent_is_file": ["$f", None, {"f": "x"}],
    "scenarios/write/nothing_missing_parent": ["$f", None, {"d": None, "d/f": ""}],
    "scenarios/mkdir/missing_parent": [None, {"a": None, "a/b": None}],
    "scenarios/copy/missing_target_parent": [None, {"a": "1", "d": None, "d/b": "1"}],
    "scenarios/copy/parent_is_file": [None, BELOW_FILE, {"a": "1", "f": "x"}],
    "scenarios/rename/parent_is_file": [None, BELOW_FILE, {"f": "x"}],
    "rules/open/write_directory": ["$f", None],
}


def serve_s3(filesystem):
    tfio_fs.register_scheme("s3", filesystem, replace=True)


@pytest.fixture(scope="module")
def bucket(request):
    endpoint = request.getfixturevalue("minio" if servers.has_minio() else "moto")
    name = f"b-{uuid.uuid4().hex[:12]}"
    servers.admin(endpoint).create_bucket(Bucket=name)
    return tfio_fs.S3FileSystem(endpoint), f"s3://{name}"


@pytest.fixture(autouse=True)
def restore_s3():
    yield
    serve_s3(tfio_fs.S3FileSystem)


@pytest.fixture(params=["local", "memory", "s3"])
def root(request, tmp_path):
    if request.param == "local":
        return str(tmp_path)
    top = "memory://gfile"
    if request.param == "s3":
        filesystem, top = request.getfixturevalue("bucket")
        serve_s3(filesystem)
    gfile.makedirs(top := f"{top}/{uuid.uuid4().hex}")
    return top


@pytest.mark.parametrize(
    ("name", "root"),
    [
        (name, store)
        for name in SCENARIOS
        for store in (["local"] if "/local/" in name else ["local", "memory", "s3"])
    ],
    indirect=["root"],
)
def test_scenario(name, root):
    expected = SCENARIOS[name]["expected"]
    if root.startswith("s3:"):
        expected = IMPLICIT_PARENTS.get(name, expected)
    outcome = Run(root).play(SCENARIOS[name]["steps"])
    # As text, which keeps 0 and False apart.
    assert json.dumps(outcome, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_none_of_tensorflows_bugs_is_expected():
    bugs = [scenario for scenario in SCENARIOS.values() if "tensorflow" in scenario]
    assert sum(bug["expected"] != bug["tensorflow"] for bug in bugs) == 37


def test_signatures_are_tensorflows():
    def spelled(function):
        parameters = inspect.signature(function).parameters.values()
        return ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)

    one_path = ["exists", "isdir", "listdir", "makedirs", "mkdir", "remove", "rmtree", "stat"]
    assert {name: spelled(getattr(gfile, name)) for name in gfile.__all__} == {
        **dict.fromkeys(one_path, "path"),
        **dict.fromkeys(["copy", "rename"], "src, dst, overwrite=False"),
        "GFile": "name, mode='r'",
        "get_registered_schemes": "",
        "glob": "pattern",
        "join": "path, *paths",
        "walk": "top, topdown=True, onerror=None",
    }
    assert {"", "file", "ram", "s3"} <= set(gfile.get_registered_schemes())


CODES = (
    "Cancelled Unknown Invalid_Argument Deadline_Exceeded Not_Found Already_Exists "
    "Permission_Denied Resource_Exhausted Failed_Precondition Aborted Out_Of_Range Unimplemented "
    "Internal Unavailable Data_Loss Unauthenticated"
)


@pytest.mark.parametrize(("code", "name"), list(enumerate(CODES.split(), 1)))
def test_errors_have_the_names_of_tf_errors(code, name):
    cls = getattr(errors, name.replace("_", "") + "Error")
    error = pickle.loads(pickle.dumps(cls(None, None, "text")))
    assert type(error) is cls and isinstance(error, errors.OpError)
    assert (error.message, str(error), error.node_def, error.op) == ("text", "text", None, None)
    assert error.error_code == code == getattr(errors, name.upper())
    assert errors.OpError(None, None, "text", code).error_code == code


def test_dropping_a_writer_publishes(root):
    gfile.GFile(f"{root}/f", "w").write("dropped")
    assert tfio_fs.read_bytes(f"{root}/f") == b"dropped"
    cycle = [gfile.GFile(f"{root}/f", "a")]
    cycle[0].write(" twice")
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert tfio_fs.read_bytes(f"{root}/f") == b"dropped twice"


def test_dropping_an_unused_writer_truncates_nothing(root):
    tfio_fs.write_bytes(f"{root}/f", b"old")
    assert gfile.GFile(f"{root}/f", "w").size() == 3
    assert tfio_fs.read_bytes(f"{root}/f") == b"old"


def test_a_writer_left_open_at_exit_publishes(tmp_path):
    program = "from tfio_fs import gfile; f = gfile.GFile('f', 'w'); f.write('left open')"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == "left open"


@pytest.mark.parametrize(
    ("mode", "kept"), [("w", b"1"), ("a", b"old1"), ("w+", b"1"), ("r+", b"1ld"), ("a+", b"old1")]
)
def test_an_exception_publishes_nothing_further(root, mode, kept):
    tfio_fs.write_bytes(f"{root}/f", b"old")
    with pytest.raises(KeyboardInterrupt), gfile.GFile(f"{root}/f", mode) as file:
        file.write("1")
        file.flush()
        file.write("2")
        raise KeyboardInterrupt
    file.close()
    del file
    assert tfio_fs.read_bytes(f"{root}/f") == kept


@pytest.mark.parametrize("mode", ["wb", "w+b"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpy_archives(root, save, mode):
    array = np.arange(100_000)
    with gfile.GFile(f"{root}/f", mode) as file:
        save(file, a=array)
    with gfile.GFile(f"{root}/f", "rb") as file:
        assert np.array_equal(np.load(file)["a"], array)


def test_numpy_arrays(root):
    with gfile.GFile(f"{root}/f", "wb") as file:
        np.save(file, np.eye(3))
    assert np.array_equal(np.load(gfile.GFile(f"{root}/f", "rb")), np.eye(3))


def test_zipfile_writes_appends_and_reads(root):
    for name, mode, zip_mode in [("a", "wb", "w"), ("b", "r+b", "a")]:
        with gfile.GFile(f"{root}/f", mode) as file, zipfile.ZipFile(file, zip_mode) as archive:
            archive.writestr(name, name * 3)
    with zipfile.ZipFile(gfile.GFile(f"{root}/f", "rb")) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [b"aaa", b"bbb"]


def test_an_unused_file_pickles(root):
    tfio_fs.write_bytes(f"{root}/f", b"data")
    assert pickle.loads(pickle.dumps(gfile.GFile(f"{root}/f"))).read() == "data"


@pytest.mark.parametrize("query", [gfile.exists, gfile.isdir, gfile.glob])
def test_a_store_that_denies_is_not_empty(minio_bucket, monkeypatch, query):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    serve_s3(tfio_fs.S3FileSystem(minio_bucket.endpoint))
    with pytest.raises(PermissionError):
        query(f"{minio_bucket.uri}/x")


@pytest.mark.parametrize("query", [gfile.exists, gfile.isdir])
def test_a_store_that_cannot_be_reached_is_not_empty(query):
    with pytest.raises(errors.UnavailableError):
        query(f"http://127.0.0.1:{servers.free_port()}/x")
