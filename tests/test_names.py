"""Final slashes, path objects and secrets in names."""

import os
import pathlib
import traceback

import pytest
from cloudpathlib import S3Client, S3Path
from support.faultproxy import error
from support.scenes import on_moto  # noqa: F401
from upath import UPath

import tfio_fs
from tfio_fs import errors, gfile


def contents(env, root):
    found = env.scan(root, recursive=True)
    return {uri[len(root) + 1 :]: env.read_bytes(uri) for uri, s in found if not s.is_directory}


@pytest.mark.parametrize("call", ["copy", "rename", "move"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_final_slash_means_into_that_directory(place, call, exists):
    env, root = place
    if exists:
        env.mkdir(f"{root}/archive")
    for name in "ab":
        env.write_bytes(f"{root}/{name}", name.encode())
    if not (exists or "s3:" in root):
        with pytest.raises(errors.NotFoundError):
            getattr(env, call)(f"{root}/a", f"{root}/archive/")
        assert contents(env, root) == {"a": b"a", "b": b"b"}
        return
    for name in "ab":
        getattr(env, call)(f"{root}/{name}", f"{root}/archive/")
    kept = {"a": b"a", "b": b"b"} if call == "copy" else {}
    assert contents(env, root) == {"archive/a": b"a", "archive/b": b"b", **kept}


CHANGES = {
    "write_bytes": lambda env, uri: env.write_bytes(uri, b"new"),
    **{mode: lambda env, uri, mode=mode: env.open(uri, mode).close() for mode in "wax"},
    "r+": lambda env, uri: env.open(uri, "r+").truncate(),
    "local_path": lambda env, uri: write_by_path(env, uri),
    "remove": lambda env, uri: env.remove(uri),
    "remove_many": lambda env, uri: env.remove_many([uri]),
    "rmtree": lambda env, uri: env.rmtree(uri),
    "rename": lambda env, uri: env.rename(uri, uri[:-1] + "2"),
    "move": lambda env, uri: env.move(uri, uri[:-1] + "2"),
}


def write_by_path(env, uri):
    with env.local_path(uri, "w") as path, open(path, "w") as f:
        f.write("new")


@pytest.mark.parametrize("name", ["file/", "missing/"])
def test_no_file_changes_by_a_name_that_ends_in_a_slash(place, name):
    env, root = place
    env.write_bytes(f"{root}/file", b"old")
    for change in CHANGES.values():
        with pytest.raises(OSError):
            change(env, f"{root}/{name}")
        assert contents(env, root) == {"file": b"old"}
    assert env.read_bytes(f"{root}/file/") == b"old"


@pytest.mark.parametrize(("name", "left"), [("d/", ["d"]), ("d", [])])
def test_rmtree_of_a_name_that_is_a_key_and_a_prefix(m, name, left):
    m.put("d", b"1")
    m.put("d/a", b"2")
    m.env.rmtree(f"{m.uri}/{name}")
    assert m.keys() == left


def test_a_uri_that_pathlib_has_collapsed_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = pathlib.Path("s3://b") / "run"
    for call in (tfio_fs.makedirs, gfile.makedirs, lambda path: tfio_fs.write_bytes(path, b"")):
        for spelled in (path, path.resolve()):
            with pytest.raises(errors.InvalidArgumentError, match="pathlib"):
                call(spelled)
    assert os.listdir() == []
    tfio_fs.makedirs("./s3:/b")
    assert os.listdir() == ["s3:"]


@pytest.mark.parametrize("kind", ["cloudpathlib", "upath"])
def test_a_path_object_stands_for_its_uri(s3, kind):
    uri = f"{s3.uri}/k"
    if kind == "upath":
        tfio_fs.register_with_fsspec("s3")  # so that UPath needs no s3fs
    path = UPath(uri) if kind == "upath" else S3Path(uri, client=S3Client(endpoint_url=s3.endpoint))
    s3.env.write_bytes(path, b"data")
    assert s3.get("k") == s3.env.read_bytes(path) == b"data"
    s3.env.remove(path)
    assert s3.keys() == []


@pytest.mark.parametrize("secret", ["SECRET", "SEC/RET", "SEC+/RET="])
@pytest.mark.parametrize("call", ["read_bytes", "exists", "glob", "translate_name", "rmtree"])
def test_keys_in_a_uri_are_refused_unseen(s3, secret, call):
    uri = f"s3://key:{secret}@{s3.name}/k"
    with pytest.raises(errors.InvalidArgumentError) as caught:
        getattr(s3.env, call)(uri)
    shown = "".join(traceback.format_exception(caught.value)) + repr(caught.value)
    assert "RET" not in shown and s3.requests == []


@pytest.mark.parametrize(("target", "may_look"), [("old", True), ("old", False), ("new", True)])
def test_a_failed_rename_removes_only_a_target_known_to_be_new(s3, target, may_look):
    s3.put("old", b"old")
    s3.proxy.answer(error(403, "AccessDenied"), method="DELETE", contains="/source", times=None)
    if not may_look:
        s3.proxy.answer(error(403, "AccessDenied"), method="HEAD", contains="/old", times=None)
    with pytest.raises(errors.PermissionDeniedError):
        s3.env.rename(s3.put("source", b"data"), f"{s3.uri}/{target}")
    assert s3.keys() == ["old", "source"]
