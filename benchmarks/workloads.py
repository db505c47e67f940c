"""What is timed. Each takes a client, a data set's name and a seeded Random.

It sets up, and returns the function to time. That gives bytes or an iterable of them, which are
hashed to compare the clients, or else writes to the key OUT, which is hashed afterwards.
"""

import itertools
import os
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

KIB, MIB = 1 << 10, 1 << 20
OUT = "out"


def _number(name):
    return int(name.split("-")[1])


def _keys(name):
    return [f"{name}/d{i // 100:02}/f{i % 100:03}.bin" for i in range(_number(name))]


def _count(items):
    return str(len(items)).encode()


def _reads(client, name, ranges):
    return lambda: itertools.starmap(client.reader(name), ranges)


def stream(client, name, rng):
    return lambda: client.stream(name, 256 * KIB)


def read_large(client, name, rng):
    return lambda: client.read_large(name)


def _write(client, chunk, count):
    def run():
        with client.open(OUT, "wb") as file:
            for _ in range(count):
                file.write(chunk)

    return run


def write(client, name, rng):
    return _write(client, rng.randbytes(MIB), _number(name))


def tiny_writes(client, name, rng):
    return _write(client, rng.randbytes(100), _number(name) * MIB // 100)


def write_bytes(client, name, rng):
    data = rng.randbytes(MIB) * _number(name)
    return lambda: client.write_file(OUT, data)


def hot_regions(client, name, rng):
    size = _number(name) * MIB
    regions = [rng.randrange(size - 5 * MIB) for _ in range(6)]
    offsets = [
        rng.choice(regions) + rng.randrange(4 * MIB)
        if rng.random() < 0.9
        else rng.randrange(size - 16 * KIB)
        for _ in range(1500)
    ]
    return _reads(client, name, [(offset, 16 * KIB) for offset in offsets])


def shuffled_zip(client, name, rng):
    def run():
        with client.open(name, "rb") as file, zipfile.ZipFile(file) as archive:
            members = archive.namelist()
            rng.shuffle(members)
            yield from map(archive.read, members)

    return run


def _scattered(name, rng, count):
    return [(rng.randrange(_number(name) * MIB - 4 * KIB), 4 * KIB) for _ in range(count)]


def cold_reads(client, name, rng):
    return _reads(client, name, _scattered(name, rng, 40))


def warm_reads(client, name, rng):
    """100,000 reads, of blocks that have all been read before."""
    read, ranges = client.reader(name), _scattered(name, rng, 100_000)
    for offset in range(0, _number(name) * MIB, MIB):
        read(offset, MIB)

    def run():
        for offset, n in ranges:
            data = read(offset, n)
        return data

    return run


def ranges(client, name, rng):
    size = _number(name) * MIB - 64 * KIB
    wanted = [(rng.randrange(size), rng.randint(KIB, 64 * KIB)) for _ in range(400)]
    return lambda: client.read_ranges(name, wanted)


def one_by_one(client, name, rng):
    keys = rng.sample(_keys(name), 60) if client.store == "s3" else _keys(name) * 10
    return lambda: map(client.read_file, keys)


def read_many(client, name, rng):
    keys = _keys(name)
    return lambda: client.read_many(keys)


def glob(client, name, rng):
    return lambda: _count(client.glob(f"{name}/*/*7.bin"))


def glob_flat(client, name, rng):
    return lambda: _count(client.glob(f"{name}/*7"))


def glob_recursive(client, name, rng):
    return lambda: _count(client.glob(f"{name}/**/*.bin"))


def _columns(read, rng):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"a": [1]}), sink := pa.BufferOutputStream())
    pq.read_table(pa.BufferReader(sink.getvalue()))  # its imports are not part of the read
    __import__("fsspec.parquet"), __import__("pyarrow.dataset")
    names = [f"c{i}" for i in sorted(rng.sample(range(32), 4))]
    return lambda: [chunk.to_numpy() for c in read(names).columns for chunk in c.chunks]


def parquet(client, name, rng):
    return _columns(lambda names: client.columns(f"{name}/t.parquet", names), rng)


def parquet_file(client, name, rng):
    import pyarrow.parquet as pq

    key = f"{name}/t.parquet"
    return _columns(lambda names: pq.read_table(client.open(key, "rb"), columns=names), rng)


def parquet_folder(client, name, rng):
    return _columns(lambda names: client.columns(f"{name}/", names), rng)


def tar_shards(client, name, rng):
    """As webdataset reads them."""

    def run():
        for key in client.keys(name):
            with client.open(key, "rb") as file, tarfile.open(fileobj=file, mode="r|") as shard:
                yield from (shard.extractfile(member).read() for member in shard)

    return run


def shards_in_turn(client, name, rng):
    return lambda: (chunk for key in client.keys(name) for chunk in client.stream(key, 256 * KIB))


def listed_files(client, name, rng):
    return lambda: map(client.read_file, client.keys(name))


def epoch(client, name, rng):
    rng.shuffle(keys := _keys(name))
    return lambda: map(client.read_file, keys)


def gathered(client, name, rng):
    keys = _keys(name)
    return lambda: client.gather(keys)


def hdf5_rows(client, name, rng):
    import h5py

    def run():
        with client.open(name, "rb") as file, h5py.File(file) as stored:
            rows = stored["rows"]
            return [rows[rng.randrange(len(rows))] for _ in range(40)]

    return run


def lines(client, name, rng):
    def run():
        with client.open(name, "r") as file:
            for line in file:  # noqa: B007
                pass
        return line.encode()

    return run


def tiny_reads(client, name, rng):
    def run():
        with client.open(name, "rb") as file:
            read = file.read
            while chunk := read(100):
                last = chunk
        return last

    return run


def backwards(client, name, rng):
    offsets = range(_number(name) * MIB - 48 * KIB, 0, -48 * KIB)
    return _reads(client, name, [(offset, 48 * KIB) for offset in offsets])


def strided(client, name, rng):
    offsets = range(0, _number(name) * MIB - MIB, 3_000_017)
    return _reads(client, name, [(offset, 10_000) for offset in offsets])


def _in_threads(call, count):
    def run():
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(call, range(count)))

    return run


def _last(chunks):
    tail = b""
    for chunk in chunks:
        tail = (tail + bytes(memoryview(chunk)[-64:]))[-64:]
    return tail


def eight_streams(client, name, rng):
    return _in_threads(lambda i: _last(client.stream(f"{name}/{i}", 256 * KIB)), 8)


def sixteen_threads(client, name, rng):
    share, step = _number(name) * MIB // 16, 128 * KIB

    def run():
        read = client.reader(name)
        offsets = range(0, share, step)
        return _in_threads(lambda i: _last(read(i * share + j, step) for j in offsets), 16)()

    return run


def over_budget(client, name, rng):
    """Three passes over a working set a little larger than the cache."""
    wanted = [(offset, MIB) for offset in range(0, _number(name) * MIB, MIB)]
    return _reads(client, name, wanted * 3)


def scan_and_hot_set(client, name, rng):
    size = _number(name) * MIB
    hot = [(rng.randrange(size - 4 * KIB), 4 * KIB) for _ in range(16)]
    scan = [(offset, MIB) for offset in range(0, size, MIB)]
    return _reads(client, name, [read for step in scan for read in (step, rng.choice(hot))])


def listdir(client, name, rng):
    return lambda: _count(client.listdir(name))


def walk(client, name, rng):
    return lambda: _count(client.files_below(name))


def _some(client, name):
    return _keys(name)[:20] if client.store == "s3" else _keys(name) * 10


def stat(client, name, rng):
    keys = _some(client, name)
    return lambda: str(sum(map(client.size, keys))).encode()


def exists(client, name, rng):
    keys = _some(client, name)
    return lambda: bytes(map(client.exists, keys))


def exists_not(client, name, rng):
    keys = [f"{key}.missing" for key in _some(client, name)]
    return lambda: bytes(map(client.exists, keys))


def _prepared(client, name):
    """Keys under OUT that have been written."""
    if client.store != "s3":
        client.makedirs(OUT)
    keys = [f"{OUT}/{i}" for i in range(20 if client.store == "s3" else _number(name))]
    for key in keys:
        client.write_file(key, b"x" * KIB)
    return keys


def _for_each(call, keys):
    def run():
        for key in keys:
            call(key)

    return run


def small_writes(client, name, rng):
    return _for_each(lambda key: client.write_file(f"{key}b", b"y" * KIB), _prepared(client, name))


def copy(client, name, rng):
    return _for_each(lambda key: client.copy(key, f"{key}b"), _prepared(client, name))


def rename(client, name, rng):
    return _for_each(lambda key: client.rename(key, f"{key}b"), _prepared(client, name))


def remove(client, name, rng):
    return _for_each(client.remove, _prepared(client, name))


def makedirs(client, name, rng):
    return _for_each(lambda key: client.makedirs(f"{key}d/e"), _prepared(client, name))


def copy_large(client, name, rng):
    return lambda: client.copy(name, OUT)


def copytree(client, name, rng):
    return lambda: client.copytree(name, OUT)


def rmtree(client, name, rng):
    """The harness puts a copy of the data set at OUT first."""
    return lambda: client.rmtree(OUT)


def download(client, name, rng):
    target = f"{os.environ['BENCHMARK_SCRATCH']}/{OUT}"
    return lambda: client.cp(client.uri(name), target, name.startswith("folders"))


def upload(client, name, rng):
    source = f"{os.environ['BENCHMARK_DATA']}/{name}"
    return lambda: client.cp(source, client.uri(OUT), name.startswith("folders"))


def sync_up(client, name, rng):
    return lambda: client.sync(f"{os.environ['BENCHMARK_DATA']}/{name}", client.uri(OUT))


def sync_down(client, name, rng):
    return lambda: client.sync(client.uri(name), f"{os.environ['BENCHMARK_SCRATCH']}/{OUT}")
