"""Trees of any size that take no memory, and a program that measures `sync` between them.

python tests/support/generated.py FILES first|unchanged|changed|emptied
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import tfio_fs


class Generated(tfio_fs.ObjectStore):
    """Lists `count` keys, as S3 would. What is written or deleted is counted."""

    def __init__(self, count, edition=0):
        self.count, self.edition = count, edition
        self.changes = bytearray()

    def content(self, key):
        return f"{self.edition}{key}".encode()

    def describe(self, data):
        return tfio_fs.FileStat(len(data), 10**18, False, f'"{hashlib.md5(data).hexdigest()}"')

    def store_id(self, path):
        return f"generated-{id(self)}"

    def checksum(self, path, stat):
        return stat.version.strip('"')

    def list_objects(self, prefix, shallow, token, limit):
        start = int(token or 0)
        end = min(self.count, start + limit)
        keys = [
            f"d/train/language=en/shard={i // 1000:06}/sample-{i:012}.json"
            for i in range(start, end)
        ]
        objects = [(key, self.describe(self.content(key))) for key in keys]
        return tfio_fs.Page(objects, [], str(end) if end < self.count else None)

    def head_object(self, key, options):
        raise FileNotFoundError(key)

    def get_object(self, key, offset, n, options):
        raise NotImplementedError

    def open_reader(self, path, first, known):
        data = self.content(path[1:])
        return tfio_fs.filesystem.BytesReader(data, self.describe(data))

    def put_object(self, key, data, options):
        self.changes.append(0)
        return self.describe(data.read())

    def delete_object(self, key):
        self.changes.append(0)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def main(files, case):
    source = Generated(1 if case == "emptied" else files, int(case == "changed"))
    target = Generated(0 if case == "first" else files)
    env = tfio_fs.Env(threads=4)
    env.register_scheme("source", source)
    env.register_scheme("target", target)
    before = megabytes("VmRSS")
    done = env.sync("source://d", "target://d", delete=True)
    counts = {"reported": len(done), "made": len(target.changes)}
    print(json.dumps(counts | {"before": before, "peak": megabytes("VmHWM")}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
