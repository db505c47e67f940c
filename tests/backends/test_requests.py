"""Requests against those of gcsfs and adlfs, for the same job on the same server. -s shows them."""

import pytest

MIB = 1 << 20


def read_by_handle(opened):
    with opened as file:
        file.seek(5)
        return file.read(5)


def write_by_handle(opened, data):
    with opened as file:
        file.write(data)


#: Each job as ours and as the backend's. `t` is the bucket's URI, which both understand.
JOBS = {
    "read": (lambda e, t: e.read_bytes(f"{t}/a"), lambda f, t: f.cat_file(f"{t}/a")),
    "read by a handle": (
        lambda e, t: read_by_handle(e.open(f"{t}/a", "rb")),
        lambda f, t: read_by_handle(f.open(f"{t}/a", "rb")),
    ),
    "read an empty file": (lambda e, t: e.read_bytes(f"{t}/e"), lambda f, t: f.cat_file(f"{t}/e")),
    "stat": (lambda e, t: e.stat(f"{t}/a"), lambda f, t: f.info(f"{t}/a")),
    "exists, missing": (lambda e, t: e.exists(f"{t}/x"), lambda f, t: f.exists(f"{t}/x")),
    "isdir": (lambda e, t: e.isdir(f"{t}/d/0"), lambda f, t: f.isdir(f"{t}/d/0")),
    "listdir": (lambda e, t: e.listdir(f"{t}/d"), lambda f, t: f.ls(f"{t}/d")),
    "glob": (lambda e, t: e.glob(f"{t}/d/**/*.txt"), lambda f, t: f.glob(f"{t}/d/**/*.txt")),
    "walk": (lambda e, t: list(e.walk(f"{t}/d")), lambda f, t: f.find(f"{t}/d")),
    "write": (lambda e, t: e.write_bytes(f"{t}/w", b"1"), lambda f, t: f.pipe_file(f"{t}/w", b"1")),
    "write 32 MiB": (
        lambda e, t: write_by_handle(e.open(f"{t}/w", "wb"), bytes(32 * MIB)),
        lambda f, t: write_by_handle(f.open(f"{t}/w", "wb"), bytes(32 * MIB)),
    ),
    "copy": (lambda e, t: e.copy(f"{t}/a", f"{t}/b"), lambda f, t: f.copy(f"{t}/a", f"{t}/c")),
    "rename": (
        lambda e, t: e.rename(f"{t}/a", f"{t}/b"),
        lambda f, t: (f.copy(f"{t}/e", f"{t}/c"), f.rm(f"{t}/e")),
    ),
    "remove": (lambda e, t: e.remove(f"{t}/a"), lambda f, t: f.rm_file(f"{t}/e")),
    "copy a tree": (
        lambda e, t: e.copytree(f"{t}/d", f"{t}/ours"),
        lambda f, t: f.copy(f"{t}/d", f"{t}/theirs", recursive=True),
    ),
    "remove a tree": (
        lambda e, t: e.rmtree(f"{t}/d"),
        lambda f, t: f.rm(f"{t}/twin", recursive=True),
    ),
}
ON_TREES = ("isdir", "listdir", "glob", "walk", "copy a tree", "remove a tree")


@pytest.mark.parametrize("job", JOBS)
def test_at_most_twice_the_backends_requests(cloud, job):
    cloud.put("a", b"0123456789")
    cloud.put("e")
    for top in ("d", "twin")[: (job in ON_TREES) + (job == "remove a tree")]:
        for i in range(50):
            cloud.put(f"{top}/{i % 5}/{i % 2}/{i}.txt", b"x")
    ours = cloud.requests_of(lambda: JOBS[job][0](cloud.env, cloud.uri))
    theirs = cloud.requests_of(lambda: JOBS[job][1](cloud.fs, cloud.uri))
    print(f"{cloud.scheme}, {job}: {len(ours)} requests against {len(theirs)}")
    assert 0 < len(ours) <= 2 * len(theirs)


@pytest.mark.parametrize("call", ["copy", "rename"])
@pytest.mark.parametrize("overwrite", [True, False])
def test_a_copy_of_32_mib_stays_in_the_store(cloud, call, overwrite):
    source, method = cloud.put("a", bytes(32 * MIB)), getattr(cloud.env, call)
    sent = cloud.requests_of(lambda: method(source, f"{cloud.uri}/b", overwrite=overwrite))
    plain_copy = {"gs": 2, "az": 3}[cloud.scheme]  # on Azure, a blob may stand for a directory
    assert len(sent) == (7 if call == "rename" else plain_copy if overwrite else 5)
    assert sum(record.request_bytes + record.response_bytes for record in sent) < 10_000
    assert cloud.get("b") == bytes(32 * MIB)


def test_a_large_read_is_cut_into_parallel_ranges(cloud):
    uri = cloud.put("a", bytes(32 * MIB))
    sent = cloud.requests_of(lambda: cloud.env.read_bytes(uri))
    assert len(sent) <= 16 and sum(record.response_bytes for record in sent) == 32 * MIB


def test_reading_a_missing_file_finds_out_why_in_two_more(cloud):
    with pytest.raises(FileNotFoundError):
        cloud.env.read_bytes(f"{cloud.uri}/d/x")
    assert len(cloud.proxy.records) == 3
