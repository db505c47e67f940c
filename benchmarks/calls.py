"""The cost of single calls on local files, beside Python's builtins: the best of seven runs."""

import glob
import os
import random
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import fsspec

import tfio_fs
from tfio_fs import gfile

LINES, SEEKS = 200_000, 2000
OFFSETS = [random.randrange(31 << 20) for _ in range(SEEKS)]


def small_read(open):
    with open("small", "rb") as file:
        file.read()


def small_write(open):
    with open("out", "wb") as file:
        file.write(b"x" * 100)
    os.unlink("out")


def seeks(open):
    with open("large", "rb") as file:
        for offset in OFFSETS:
            file.seek(offset)
            file.read(4096)


def tiny_reads(open):
    with open("large", "rb") as file:
        read = file.read
        for _ in range(LINES):
            read(100)


def lines(mode, open):
    with open("text", mode) as file:
        for _ in file:
            pass


def make_files():
    Path("small").write_bytes(bytes(1000))
    Path("large").write_bytes(os.urandom(32 << 20))
    Path("text").write_text("".join(f"{i},{'word ' * (i % 20)}\n" for i in range(LINES)))
    os.mkdir("many")
    for i in range(10_000):
        Path(f"many/{i}.bin").touch()


def best(call, number):
    return min(timeit.repeat(call, number=number, repeat=7)) / number


def main():
    local, adapter = fsspec.filesystem("file"), tfio_fs.as_fsspec("file")
    opens = [open, local.open, tfio_fs.open, gfile.GFile, adapter.open]
    exists = [os.path.exists, local.exists, tfio_fs.exists, gfile.exists, adapter.exists]
    globs = [glob.glob, local.glob, tfio_fs.glob, gfile.glob, adapter.glob]
    small, pattern = os.path.abspath("small"), os.path.abspath("many/*.bin")
    rows = [
        ("Open and read 1 kB", small_read, opens, 1000, 1),
        ("Seek and read 4 KiB", seeks, opens, 2, SEEKS),
        ("Read 100 bytes", tiny_reads, opens, 1, LINES),
        ("A line of text", partial(lines, "r"), opens, 1, LINES),
        ("A line of bytes", partial(lines, "rb"), opens, 1, LINES),
        ("Write a small file", small_write, opens, 200, 1),
        ("exists", lambda call: call(small), exists, 2000, 1),
        ("glob over 10,000 files", lambda call: call(pattern), globs, 1, 1),
    ]
    print("| Microseconds | builtins | fsspec | tfio_fs | gfile | adapter |\n" + "|---" * 6 + "|")
    for title, workload, interfaces, number, count in rows:
        times = (best(partial(workload, each), number) / count * 1e6 for each in interfaces)
        cells = [f"{time:.3g}" if time < 1000 else f"{time:,.0f}" for time in times]
        print(f"| {title} | {' | '.join(cells)} |")
    print()
    for words in (["-c", "pass"], ["-c", "import tfio_fs"], ["-m", "tfio_fs", "--help"]):
        run = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        print(f"python {' '.join(words)}: {best(run, 1) * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_files()
        main()
