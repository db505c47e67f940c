"""Each library behind one interface, with its best call and 64 threads or connections.

A client's `root` is a bucket on S3, and otherwise a directory. What a library has no call for is
missing from its class, and that workload is skipped.
"""

import asyncio
import glob
import io
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from fnmatch import fnmatch
from functools import partial

THREADS = 64
MIB = 1 << 20


async def gathered(read, items):
    slots = asyncio.Semaphore(THREADS)

    async def one(item):
        async with slots:
            return await read(item)

    return await asyncio.gather(*map(one, items))


def threaded(call, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(call, items))


class Client:
    def __init__(self, store, root):
        self.store, self.root = store, root
        self.prefix = {"s3": "s3://", "memory": "memory://", "local": ""}[store] + root
        self.endpoint = os.environ["AWS_ENDPOINT_URL"]

    def uri(self, key):
        return f"{self.prefix}/{key}"

    def each(self, call, items):
        return threaded(call, items) if self.store == "s3" else [call(item) for item in items]

    def stream(self, key, n):
        with self.open(key, "rb") as file:
            while chunk := file.read(n):
                yield chunk

    def reader(self, key):
        """A thread-safe function of (offset, n)."""
        file, lock = self.open(key, "rb"), threading.Lock()

        def read(offset, n):
            with lock:
                file.seek(offset)
                return file.read(n)

        return read

    def read_file(self, key):
        with self.open(key, "rb") as file:
            return file.read()

    def read_large(self, key):
        return self.read_file(key)

    def write_file(self, key, data):
        with self.open(key, "wb") as file:
            file.write(data)

    def read_ranges(self, key, ranges):
        read = self.reader(key)
        return self.each(lambda pair: read(*pair), ranges)

    def read_many(self, keys):
        return self.each(self.read_file, keys)

    def keys(self, key):
        """Of all the files below, sorted."""
        return sorted(name[name.index(f"{key}/") :] for name in self.glob(f"{key}/**/*.*"))


class FileObjects(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import tfio_fs

        self.lib = tfio_fs

    def open(self, key, mode):
        return self.lib.open(self.uri(key), mode)

    def glob(self, pattern):
        return self.lib.glob(self.uri(pattern))

    def load(self, source, key):
        self.lib.makedirs(self.prefix)
        (self.lib.copytree if os.path.isdir(source) else self.lib.copy)(source, self.uri(key))


class Functions(FileObjects):
    def reader(self, key):
        return self.lib.open_random_access(self.uri(key)).read

    def read_file(self, key):
        return self.lib.read_bytes(self.uri(key))

    def write_file(self, key, data):
        self.lib.write_bytes(self.uri(key), data)

    def read_ranges(self, key, ranges):
        return self.lib.open_random_access(self.uri(key)).read_ranges(ranges)

    def read_many(self, keys):
        return self.lib.read_many(map(self.uri, keys))

    def gather(self, keys):
        return asyncio.run(gathered(self.lib.aio.read_bytes, map(self.uri, keys)))

    def listdir(self, key):
        return self.lib.listdir(self.uri(key))

    def files_below(self, key):
        return [name for _, _, files in self.lib.walk(self.uri(key)) for name in files]

    def size(self, key):
        return self.lib.stat(self.uri(key)).size

    def exists(self, key):
        return self.lib.exists(self.uri(key))

    def makedirs(self, key):
        self.lib.makedirs(self.uri(key))

    def remove(self, key):
        self.lib.remove(self.uri(key))

    def rmtree(self, key):
        self.lib.rmtree(self.uri(key))

    def copy(self, key, to):
        self.lib.copy(self.uri(key), self.uri(to))

    def rename(self, key, to):
        self.lib.rename(self.uri(key), self.uri(to))

    def copytree(self, key, to):
        self.lib.copytree(self.uri(key), self.uri(to))


class GFile(FileObjects):
    def __init__(self, store, root):
        super().__init__(store, root)
        self.gfile = self.lib.gfile

    def open(self, key, mode):
        return self.gfile.GFile(self.uri(key), mode)

    def glob(self, pattern):
        if "**" in pattern:
            raise NotImplementedError
        return self.gfile.glob(self.uri(pattern))

    def keys(self, key):
        found = self.gfile.walk(self.uri(key))
        return sorted(
            f"{top[top.index(key) :]}/{name}" for top, _, names in found for name in names
        )

    def listdir(self, key):
        return self.gfile.listdir(self.uri(key))

    def files_below(self, key):
        return [name for _, _, files in self.gfile.walk(self.uri(key)) for name in files]

    def size(self, key):
        return self.gfile.stat(self.uri(key)).length

    def exists(self, key):
        return self.gfile.exists(self.uri(key))

    def makedirs(self, key):
        self.gfile.makedirs(self.uri(key))

    def remove(self, key):
        self.gfile.remove(self.uri(key))

    def rmtree(self, key):
        self.gfile.rmtree(self.uri(key))

    def copy(self, key, to):
        self.gfile.copy(self.uri(key), self.uri(to), overwrite=True)

    def rename(self, key, to):
        self.gfile.rename(self.uri(key), self.uri(to), overwrite=True)


class Fsspec(Client):
    """fsspec's own filesystem for the store: on S3, that is s3fs."""

    def __init__(self, store, root):
        super().__init__(store, root)
        self.prefix = root if store != "memory" else f"/{root}"
        self.fs = self.filesystem()

    def filesystem(self):
        import fsspec

        if self.store != "s3":
            return fsspec.filesystem(self.store, auto_mkdir=False)
        return fsspec.filesystem("s3", config_kwargs={"max_pool_connections": THREADS})

    def load(self, source, key):
        self.fs.put(source, self.uri(key), recursive=True)

    def open(self, key, mode):
        return self.fs.open(self.uri(key), mode)

    def read_file(self, key):
        return self.fs.cat_file(self.uri(key))

    def write_file(self, key, data):
        self.fs.pipe_file(self.uri(key), data)

    def read_ranges(self, key, ranges):
        starts, ends = [start for start, _ in ranges], [start + n for start, n in ranges]
        return self.fs.cat_ranges([self.uri(key)] * len(ranges), starts, ends)

    def read_many(self, keys):
        found = self.fs.cat([self.uri(key) for key in keys])
        return [found[self.uri(key)] for key in keys]

    def gather(self, keys):
        from fsspec.asyn import sync

        return sync(self.fs.loop, gathered, self.fs._cat_file, map(self.uri, keys))

    def columns(self, key, names):
        import pyarrow.parquet as pq

        return pq.read_table(self.uri(key).rstrip("/"), columns=names, filesystem=self.fs)

    def glob(self, pattern):
        return self.fs.glob(self.uri(pattern))

    def listdir(self, key):
        return self.fs.ls(self.uri(key), detail=False)

    def files_below(self, key):
        return self.fs.find(self.uri(key))

    def size(self, key):
        return self.fs.size(self.uri(key))

    def exists(self, key):
        return self.fs.exists(self.uri(key))

    def makedirs(self, key):
        self.fs.makedirs(self.uri(key), exist_ok=True)

    def remove(self, key):
        self.fs.rm_file(self.uri(key))

    def rmtree(self, key):
        self.fs.rm(self.uri(key), recursive=True)

    def copy(self, key, to):
        self.fs.cp_file(self.uri(key), self.uri(to))

    def rename(self, key, to):
        self.fs.mv(self.uri(key), self.uri(to))

    def copytree(self, key, to):
        self.fs.copy(self.uri(key), self.uri(to), recursive=True)


class Adapter(Fsspec):
    def filesystem(self):
        import tfio_fs

        return tfio_fs.as_fsspec("file" if self.store == "local" else self.store)


class FsspecParquet(Fsspec):
    def columns(self, key, names):
        import pyarrow.parquet as pq
        from fsspec.parquet import open_parquet_file

        with open_parquet_file(self.uri(key), fs=self.fs, columns=names, engine="pyarrow") as file:
            return pq.read_table(file, columns=names)


class CachingFiles(Client):
    """s3fs's files, with another of fsspec's caches than its default."""

    def __init__(self, cache_type, block_size, store, root):
        super().__init__(store, root)
        self.fs, self.glob = (plain := Fsspec(store, root)).fs, plain.glob
        self.cache = {"cache_type": cache_type, "block_size": block_size}

    def open(self, key, mode):
        if mode != "rb":
            raise NotImplementedError
        return self.fs.open(self.uri(key), mode, **self.cache)


class CachingFilesystem(Client):
    def __init__(self, protocol, store, root):
        super().__init__(store, root)
        import fsspec

        folder = os.environ["BENCHMARK_SCRATCH"]
        self.fs = fsspec.filesystem(protocol, fs=Fsspec(store, root).fs, cache_storage=folder)

    def open(self, key, mode):
        return self.fs.open(self.uri(key), mode)


class Boto3(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import boto3
        from boto3.s3.transfer import TransferConfig
        from botocore.config import Config

        self.s3 = boto3.client("s3", config=Config(max_pool_connections=THREADS))
        self.transfer = TransferConfig(max_concurrency=THREADS, preferred_transfer_client="classic")

    def get(self, key, **options):
        return self.s3.get_object(Bucket=self.root, Key=key, **options)["Body"]

    def stream(self, key, n):
        return self.get(key).iter_chunks(n)

    def reader(self, key):
        return lambda offset, n: self.get(key, Range=f"bytes={offset}-{offset + n - 1}").read()

    def read_file(self, key):
        return self.get(key).read()

    def read_large(self, key):
        self.s3.download_fileobj(self.root, key, result := io.BytesIO(), Config=self.transfer)
        return result.getvalue()

    def write_file(self, key, data):
        self.s3.upload_fileobj(io.BytesIO(data), self.root, key, Config=self.transfer)


class SmartOpen(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import smart_open

        self.lib, self.params = smart_open, {"client": Boto3(store, root).s3}

    def open(self, key, mode):
        return self.lib.open(self.uri(key), mode, transport_params=self.params)


class Arrow(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import pyarrow
        import pyarrow.fs

        pyarrow.set_io_thread_count(THREADS)
        self.lib, self.prefix = pyarrow.fs, root
        self.fs = pyarrow.fs.S3FileSystem(
            endpoint_override=self.endpoint,
            region="us-east-1",
            tls_ca_file_path=os.environ.get("AWS_CA_BUNDLE"),
        )

    def open(self, key, mode):
        if mode == "rb":
            return self.fs.open_input_file(self.uri(key))
        if mode != "wb":
            raise NotImplementedError
        return self.fs.open_output_stream(self.uri(key))

    def reader(self, key):
        file = self.open(key, "rb")
        return lambda offset, n: file.read_at(n, offset)

    def columns(self, key, names):
        import pyarrow.parquet as pq

        return pq.read_table(self.uri(key).rstrip("/"), columns=names, filesystem=self.fs)

    def listdir(self, key, recursive=False):
        return self.fs.get_file_info(self.lib.FileSelector(self.uri(key), recursive=recursive))

    def files_below(self, key):
        return [info.path for info in self.listdir(key, True) if info.is_file]

    def glob(self, pattern):
        return _matching(self.files_below, self.prefix + "/", pattern)

    def size(self, key):
        return self.fs.get_file_info(self.uri(key)).size

    def exists(self, key):
        return self.fs.get_file_info(self.uri(key)).type != self.lib.FileType.NotFound

    def makedirs(self, key):
        self.fs.create_dir(self.uri(key))

    def remove(self, key):
        self.fs.delete_file(self.uri(key))

    def rmtree(self, key):
        self.fs.delete_dir(self.uri(key))

    def copy(self, key, to):
        self.fs.copy_file(self.uri(key), self.uri(to))

    def rename(self, key, to):
        self.fs.move(self.uri(key), self.uri(to))


def _matching(files_below, prefix, pattern):
    """For libraries with no glob: one recursive listing, filtered."""
    wanted = prefix + pattern.replace("**/", "*")
    return [name for name in files_below(pattern.partition("/")[0]) if fnmatch(name, wanted)]


class Obstore(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import obstore
        from obstore.store import S3Store

        self.lib = obstore
        self.s3 = S3Store(root, endpoint=self.endpoint, client_options={"allow_http": True})

    def open(self, key, mode):
        if mode != "wb":
            raise NotImplementedError
        return self.lib.open_writer(self.s3, key, buffer_size=5 * MIB, max_concurrency=THREADS)

    def stream(self, key, n):
        if n < 4096:
            raise NotImplementedError  # its stream ignores so small a size
        return self.s3.get(key).stream(n)

    def reader(self, key):
        return lambda offset, n: self.s3.get_range(key, start=offset, length=n)

    def read_file(self, key):
        return self.s3.get(key).bytes()

    def write_file(self, key, data):
        self.s3.put(key, data, max_concurrency=THREADS)

    def read_many(self, keys):
        async def read(key):
            return await (await self.s3.get_async(key)).bytes_async()

        return asyncio.run(gathered(read, keys))

    gather = read_many

    def listdir(self, key):
        found = self.s3.list_with_delimiter(key)
        return [*found["objects"], *found["common_prefixes"]]

    def files_below(self, key):
        return [item["path"] for item in self.s3.list(key).collect()]

    def glob(self, pattern):
        return _matching(self.files_below, "", pattern)

    def size(self, key):
        return self.s3.head(key)["size"]

    def remove(self, key):
        self.s3.delete(key)

    def rmtree(self, key):
        self.s3.delete(self.files_below(key))

    def copy(self, key, to):
        self.s3.copy(key, to)

    def rename(self, key, to):
        self.s3.rename(key, to)


class OpenDal(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import opendal

        self.parallel = {"concurrent": 32, "chunk": 4 * MIB, "prefetch": 32}
        self.s3 = opendal.Operator(
            "s3",
            bucket=root,
            endpoint=self.endpoint,
            region="us-east-1",
            disable_ec2_metadata="true",
        )

    def open(self, key, mode):
        if mode == "wb":
            return self.s3.open(key, mode, concurrent=32, chunk=8 * MIB)
        if mode != "rb":
            raise NotImplementedError
        return self.s3.open(key, mode, **self.parallel)

    def reader(self, key):
        return lambda offset, n: self.s3.read(key, offset=offset, size=n)

    def read_file(self, key):
        return self.s3.read(key)

    def read_large(self, key):
        return self.s3.read(key, **self.parallel)

    def read_many(self, keys):
        return asyncio.run(gathered(self.s3.to_async_operator().read, keys))

    gather = read_many

    def files_below(self, key):
        return [entry.path for entry in self.s3.list(f"{key}/", recursive=True)]

    def glob(self, pattern):
        return _matching(self.files_below, "", pattern)


class Polars(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        import polars

        self.lib, self.options = polars, {"aws_endpoint_url": self.endpoint}
        self.options["aws_allow_http"] = "true"

    def read_file(self, key):
        """Only to warm it up."""
        with suppress(self.lib.exceptions.PolarsError):
            self.columns(key, [])

    def columns(self, key, names):
        how = {"storage_options": self.options, "credential_provider": None}
        return self.lib.scan_parquet(self.uri(key), **how).select(names).collect().to_arrow()


class Crt(Client):
    def __init__(self, store, root):
        super().__init__(store, root)
        from s3torchconnectorclient._mountpoint_s3_client import MountpointS3Client

        self.s3 = MountpointS3Client(
            "us-east-1", endpoint=self.endpoint, force_path_style=True, throughput_target_gbps=26
        )  # it opens a connection for each 0.4 Gb/s

    def stream(self, key, n):
        if n < 4096:
            raise NotImplementedError  # it hands over whole parts
        return self.s3.get_object(self.root, key)

    def reader(self, key):
        return lambda offset, n: b"".join(self.s3.get_object(self.root, key, offset, offset + n))

    def read_file(self, key):
        return b"".join(self.s3.get_object(self.root, key))

    def open(self, key, mode):
        if mode != "wb":
            raise NotImplementedError
        return closing(self.s3.put_object(self.root, key))


class Builtins(Client):
    def open(self, key, mode):
        return open(self.uri(key), mode)

    def glob(self, pattern):
        return glob.glob(self.uri(pattern), recursive=True)

    def listdir(self, key):
        return os.listdir(self.uri(key))

    def files_below(self, key):
        return [name for _, _, files in os.walk(self.uri(key)) for name in files]

    def size(self, key):
        return os.stat(self.uri(key)).st_size

    def exists(self, key):
        return os.path.exists(self.uri(key))

    def makedirs(self, key):
        os.makedirs(self.uri(key), exist_ok=True)

    def remove(self, key):
        os.remove(self.uri(key))

    def rmtree(self, key):
        shutil.rmtree(self.uri(key))

    def copy(self, key, to):
        shutil.copyfile(self.uri(key), self.uri(to))

    def rename(self, key, to):
        os.replace(self.uri(key), self.uri(to))

    def copytree(self, key, to):
        shutil.copytree(self.uri(key), self.uri(to), copy_function=shutil.copyfile)


class Command:
    """Whole processes."""

    __init__, uri = Client.__init__, Client.uri
    program, tree = ("tfio-fs",), "-r"

    def run(self, *words):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        command = [shutil.which(self.program[0], path=path), *self.program[1:], *words]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def cp(self, source, target, tree):
        self.run("cp", "--quiet", *[self.tree] * tree, source, target)

    def sync(self, source, target):
        self.run("sync", "--quiet", source, target)

    def copytree(self, key, to):
        self.cp(self.uri(key), self.uri(to), True)

    def rmtree(self, key):
        self.run("rm", self.tree, self.uri(key))

    def listdir(self, key):
        return self.run("ls", self.uri(key) + "/").splitlines()

    def files_below(self, key):
        lines = self.run("ls", "--recursive", self.uri(key) + "/").splitlines()
        return [line for line in lines if not line.endswith(b"/")]

    def read_large(self, key):
        return self.run("cp", self.uri(key), "-")


class Aws(Command):
    program, tree = ("aws", "s3"), "--recursive"

    def __init__(self, store, root):
        super().__init__(store, root)
        self.config = tempfile.NamedTemporaryFile("w")
        print(
            f"[default]\ns3 =\n  max_concurrent_requests = {THREADS}", file=self.config, flush=True
        )
        os.environ["AWS_CONFIG_FILE"] = self.config.name


class S5cmd(Command):
    program = ("s5cmd", "--log=error", f"--numworkers={THREADS}")

    def __init__(self, store, root):
        super().__init__(store, root)
        os.environ["S3_ENDPOINT_URL"] = self.endpoint

    def cp(self, source, target, tree):
        self.run(
            "cp", "--concurrency=32", "--part-size=8", source + "/*" * tree, target + "/" * tree
        )

    def sync(self, source, target):
        self.run("sync", f"{source}/*", f"{target}/")


OURS = {
    "functions": Functions,
    "files": FileObjects,
    "gfile": GFile,
    "adapter": Adapter,
    "command": Command,
}
PEERS = {
    "s3fs": Fsspec,
    "fsspec": Fsspec,
    "s3fs blockcache": partial(CachingFiles, "blockcache", 4 * MIB),
    "s3fs small blocks": partial(CachingFiles, "blockcache", MIB),
    "s3fs adaptive": partial(CachingFiles, "adaptive", 4 * MIB),
    "fsspec.parquet": FsspecParquet,
    "filecache": partial(CachingFilesystem, "filecache"),
    "simplecache": partial(CachingFilesystem, "simplecache"),
    "OpenDAL": OpenDal,
    "Polars": Polars,
    "smart_open": SmartOpen,
    "boto3": Boto3,
    "pyarrow": Arrow,
    "obstore": Obstore,
    "CRT": Crt,
    "builtins": Builtins,
    "aws": Aws,
    "s5cmd": S5cmd,
}
