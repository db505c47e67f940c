"""pathlib's methods on a URL."""

import pickle
import sys

from upath import UPath

for top in (UPath(sys.argv[1]) / "d", UPath(sys.argv[1].replace("s3:", "s3a:"), anon=False) / "a"):
    (top / "e").mkdir(parents=True, exist_ok=True)
    (file := top / "e" / "f.txt").write_text("text")
    (top / "g.bin").write_bytes(b"bytes")
    (top / "empty").touch()
    assert pickle.loads(pickle.dumps(file)).read_text() == "text"
    assert file.stat().st_size == 4 and file.stat().st_mtime > 0
    assert file.is_file() and file.parent.is_dir() and not (top / "missing").exists()
    assert sorted(each.name for each in top.iterdir()) == ["e", "empty", "g.bin"]
    assert list(top.rglob("*.txt")) == [file]
    assert (top / "g.bin").rename(top / "h.bin").read_bytes() == b"bytes"
    (top / "empty").unlink()
