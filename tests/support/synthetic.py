"""A store of any size that holds nothing, and counts what it is asked for."""

import random
import time

import tfio_fs

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PATTERN = random.Random(0).randbytes(1_000_003)


def content(offset, n):
    start = offset % len(PATTERN)
    return (PATTERN[start:] + PATTERN * (n // len(PATTERN) + 1))[:n]


class Synthetic(tfio_fs.FileSystem):
    """A plugin with only the two required methods. `/123/x` is a file of 123 bytes."""

    def __init__(self):
        self.reads, self.version = [], "1"
        self.before = lambda offset, n: None

    def stat(self, path):
        return tfio_fs.FileStat(int(path.split("/")[1]), version=self.version)

    def read(self, path, offset, n):
        self.before(offset, n)
        self.reads.append((offset, n))
        return content(offset, n)

    @property
    def fetched(self):
        count = -1
        while count != len(self.reads):  # let the speculation end
            count = len(self.reads)
            time.sleep(0.1)
        return sum(n for _, n in self.reads)


def setting(**settings):
    env, fs = tfio_fs.Env(**settings), Synthetic()
    env.register_scheme("syn", fs)
    return env, fs


def waits(env, file, wanted):
    """How many of the reads found a block that nobody had asked for."""
    count = 0
    for offset, n in wanted:
        before = env.cache_stats().misses
        assert file.read(offset, n) == content(offset, n)
        count += env.cache_stats().misses > before
    return count
