"""MinIO with its data in memory, slow links in front of it, and trials run against them."""

import compileall
import contextlib
import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import trustme
import xxhash
from workloads import OUT

import tfio_fs
from tfio_fs.testing import servers

HERE = Path(__file__).parent
BUCKET = "bench"
_WRITES_ONLY = ("write", "tiny_writes", "write_bytes")


class Link:
    def __init__(self, stack, upstream, latency_ms, tail):
        port = servers.free_port()
        stem, _, upstream_port = upstream.rpartition(":")
        command = [HERE / "slowlink.py", port, upstream_port, "--latency-ms", latency_ms]
        command += ["--tail"] * tail
        self.process = subprocess.Popen(
            [sys.executable, *map(str, command)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        self.process.stdout.readline()
        self.url = f"{stem}:{port}"

    def totals(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return [int(word) for word in self.process.stdout.readline().split()]


class Rig(contextlib.ExitStack):
    """A `where` is `local`, `memory`, or S3: `direct`, behind the `link`, or behind its `tail`."""

    def __init__(self, seed, latency_ms, tls):
        super().__init__()
        self.seed, self.latency_ms, self.tls = seed, latency_ms, tls
        self.made, self.links = set(), {}

    def _certificates(self):
        (folder := self.home / "certs").mkdir()
        leaf = (authority := trustme.CA()).issue_cert("127.0.0.1")
        leaf.private_key_pem.write_to_path(folder / "private.key")
        leaf.cert_chain_pems[0].write_to_path(folder / "public.crt")
        authority.cert_pem.write_to_path(self.home / "authority.pem")
        return str(folder)

    def __enter__(self):
        super().__enter__()
        servers.isolate()
        compileall.compile_dir(tfio_fs.__path__[0], quiet=1)  # as pip has done for the peers
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        certs = self._certificates() if self.tls else None
        self.endpoint = self.enter_context(servers.minio(str(self.home), certs))
        servers.isolate(self.endpoint)
        if self.tls:
            for name in ("AWS_CA_BUNDLE", "SSL_CERT_FILE"):
                os.environ[name] = str(self.home / "authority.pem")
        servers.admin(self.endpoint).create_bucket(Bucket=BUCKET)
        self.data = self.enter_context(tempfile.TemporaryDirectory())
        self.env = tfio_fs.Env(cache_bytes=0)
        self.env.write_bytes(f"s3://{BUCKET}/warm", b"x")
        return self

    def _put(self, dataset, target):
        source = f"{self.data}/{dataset}"
        (self.env.copytree if os.path.isdir(source) else self.env.copy)(source, target)

    def _provide(self, dataset, store):
        if dataset not in self.made:
            datasets.make(dataset, self.data, self.seed)
            self.made.add(dataset)
        if store == "s3" and (dataset, store) not in self.made:
            self._put(dataset, f"s3://{BUCKET}/{dataset}")
            self.made.add((dataset, store))

    def _take_output(self, uri):
        """Hash what a trial wrote, and remove it."""
        if not self.env.exists(uri):
            return ""
        files = [uri]
        if self.env.isdir(uri):
            files = sorted(
                f"{top}/{name}" for top, _, names in self.env.walk(uri) for name in names
            )
        digest = xxhash.xxh3_64()
        for data in self.env.read_many(files):
            digest.update(data)
        self.env.rmtree(uri)
        for deleted in self.home.glob("*/data/.minio.sys/tmp/.trash/*"):  # it would fill the memory
            shutil.rmtree(deleted, ignore_errors=True)
        return digest.hexdigest() if files else ""

    def trial(self, workload, dataset, client, where, seed, limit):
        """One run's figures, or None if there is no such call. Past `limit`, seconds is None."""
        store = where if where in ("local", "memory") else "s3"
        if workload not in _WRITES_ONLY or store == "memory":
            self._provide(dataset, store)
        if where in ("link", "tail") and where not in self.links:
            self.links[where] = Link(self, self.endpoint, self.latency_ms, where == "tail")
        link, scratch = self.links.get(where), tempfile.mkdtemp()
        root = {"s3": BUCKET, "local": self.data, "memory": "bench"}[store]
        out = f"s3://{BUCKET}/{OUT}" if store == "s3" else f"{self.data}/{OUT}"
        if workload == "rmtree" and store != "memory":
            self._put(dataset, out)
        env = os.environ | {"BENCHMARK_SCRATCH": scratch, "BENCHMARK_DATA": self.data}
        env["XDG_CACHE_HOME"] = f"{scratch}/cache"  # for the ledger of a sync
        env["AWS_ENDPOINT_URL"] = link.url if link else self.endpoint
        try:
            arguments = [dataset, client, store, root, str(seed)]
            if workload.endswith("_again"):  # in another process, with the same scratch folder
                _run([workload := workload.removesuffix("_again"), *arguments], env, link, 60)
            result = _run([workload, *arguments], env, link, limit)
        finally:
            written = self._take_output(out) + self._take_output(f"{scratch}/{OUT}")
            shutil.rmtree(scratch)
        if result and result["seconds"] is not None:
            result["digest"] += written
        return result


def _warm_memory(dataset):
    """A virtual machine hands idle memory back to its host, and the first to need it again pays."""
    if not dataset.startswith(("folders", "flat", "deep")):
        mmap.mmap(-1, 768 << 20, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE).close()


def _run(arguments, env, link, limit):
    command = [sys.executable, HERE / "trial.py", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            if (line := process.stdout.readline()) == b"ready\n":
                _warm_memory(arguments[1])
                before = link.totals() if link else None
                line = process.communicate(b"\n", timeout=limit)[0]
        except subprocess.TimeoutExpired:
            return {"seconds": None, "limit": limit}
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if not line:
        raise RuntimeError(f"the trial {arguments} failed")
    result = json.loads(line)
    if result and link:
        result["requests"], result["fetched"] = (
            now - then for now, then in zip(link.totals(), before, strict=True)
        )
    return result
