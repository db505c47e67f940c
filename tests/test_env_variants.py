"""`with_scheme` and `remove_many`."""

import pickle

import pytest
from support.faultproxy import xml

import tfio_fs
from tfio_fs import errors


def test_with_scheme_changes_one_scheme_of_a_copy():
    env, other_store = tfio_fs.Env(threads=3), tfio_fs.MemoryFileSystem()
    env.register_scheme("mine", tfio_fs.MemoryFileSystem())
    env.write_bytes("mine://f", b"first")
    env.write_bytes("memory://f", b"shared")
    other = env.with_scheme("mine", other_store)
    other.write_bytes("mine://f", b"second")
    assert [each.read_bytes("mine://f") for each in (env, other)] == [b"first", b"second"]
    assert other.read_bytes("memory://f") == b"shared" and other.settings == env.settings
    assert env.with_scheme("mine", other_store) is other
    env.register_scheme("later", other_store)
    assert env.with_scheme("mine", other_store).read_bytes("later://f") == b"second"


def test_with_scheme_shares_the_budget_but_no_blocks(s3):
    uri, env = s3.put("f", data := bytes(200_000)), s3.new_env(cache_bytes="4MiB")
    other = env.with_scheme("s3", tfio_fs.S3FileSystem(s3.proxy.url))
    assert [each.read_bytes(uri) for each in (env, other, env, other)] == [data] * 4
    assert s3.bytes_served == 2 * len(data) and other.cache_stats() == env.cache_stats()
    env.flush_caches()
    assert other.read_bytes(uri) == data and s3.bytes_served == 3 * len(data)
    assert pickle.loads(pickle.dumps(other)).read_bytes(uri) == data


def test_remove_many_passes_over_missing_files(place):
    env, top = place
    for name in ("a", "b c", "kept"):
        env.write_bytes(f"{top}/{name}", b"")
    env.remove_many(f"{top}/{name}" for name in ("a", "missing", "b c", "a"))
    env.remove_many([])
    with pytest.raises(TypeError):
        env.remove_many(f"{top}/kept")
    with pytest.raises(IsADirectoryError):
        env.remove_many([f"{top}/kept/"])
    assert env.listdir(top) == ["kept"]


def test_remove_many_sends_a_thousand_keys_of_a_bucket_at_a_time(s3):
    s3.admin.create_bucket(Bucket=f"{s3.name}-2")
    s3.env.write_bytes(elsewhere := f"{s3.uri}-2/f", b"")
    uris = [s3.put("d/first"), *(f"{s3.uri}/d/{i}" for i in range(1000)), s3.put("last"), elsewhere]
    s3.proxy.clear()
    s3.env.remove_many(uris)
    assert [request.method for request in s3.requests] == ["POST"] * 3
    assert s3.keys() == [] and not s3.env.exists(elsewhere)


def test_remove_many_names_what_is_left(s3):
    refusal = "<Error><Key>b</Key><Code>AccessDenied</Code><Message>no</Message></Error>"
    s3.proxy.answer(xml("DeleteResult", refusal), method="POST")
    with pytest.raises(errors.PermissionDeniedError) as caught:
        s3.env.remove_many([f"{s3.uri}/a", f"{s3.uri}/b"])
    assert caught.value.undeleted_files == [f"{s3.uri}/b"]
