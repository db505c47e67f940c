"""The files that cases start from, and the fixed tree that holds them for a read-only store."""

from __future__ import annotations

import gzip
import random
from typing import TypeAlias

#: Contents by relative path. A path with a final slash is a directory.
Layout: TypeAlias = dict[str, bytes]

#: Stands in an empty directory, on a store that cannot hold one.
KEEP = ".keep"

PERIOD = 250_007


def parse(text: str) -> Layout:
    """`"d/ f g=abc"` is a directory, an empty file and a file that holds `abc`."""
    words = (word.partition("=") for word in text.split())
    return {name: content.encode() for name, _, content in words}


def noise(size: int, seed: int = 0) -> bytes:
    """Bytes in which a read from the wrong place shows."""
    return random.Random(size + seed).randbytes(size)


def large_noise(size: int, seed: int = 0) -> bytes:
    """Quicker than `noise`. It repeats at a prime, so no two parts of an upload are alike."""
    return (noise(PERIOD, seed) * (size // PERIOD + 1))[:size]


def with_parents(layout: Layout) -> Layout:
    """Sorted, and with every directory named."""
    parents = {name[: i + 1]: b"" for name in layout for i, c in enumerate(name) if c == "/"}
    return dict(sorted((layout | parents).items()))


def files_only(layout: Layout) -> Layout:
    return {name: data for name, data in layout.items() if not name.endswith("/")}


def padded(layout: Layout) -> Layout:
    """Only files, with a KEEP in each directory that would be empty."""
    empty = [
        name
        for name in (layout or [""])
        if (not name or name.endswith("/"))
        and not any(other != name and other.startswith(name) for other in layout)
    ]
    return files_only(layout) | {name + KEEP: b"" for name in empty}


def children(layout: Layout, directory: str = "") -> list[str]:
    """The sorted names in `directory`, which is empty or has a final slash."""
    below = (name.removeprefix(directory) for name in layout if name.startswith(directory))
    return sorted({name.partition("/")[0] for name in below} - {""})


def pages(page_size: int) -> Layout:
    """More than a page of names, with a directory at each end."""
    names = ["0/f", *(f"n{i:05}" for i in range(page_size + 3)), "z/f"]
    return {f"d/{name}": b"" for name in names}


FILE = parse("F=asdf")
SIZES = {f"s{size}": noise(size) for size in (0, 1, 15, 16, 17, 48)} | {"ends": b"\0\r\n \xff\0\n"}
LARGE = {"large": noise((1 << 20) + 3)}
TREE = parse("top=1 d/f=22 d/g.txt=333 d/e/f=4444 d/e/deep/h.txt=55555 z/f=666666")
SIBLINGS = parse("a=1 a.bak=2 ab=3 d/f=4 d.bak/f=5 d-1=6 d0=7 dd/f=8 long/name=9")
ODD_NAMES = [
    *("a b", "a+b", "a%20b", "a%", "a_b", "a?b", "a#b", "a*", "[a]", "a&b=c", "a:b", "a\\b"),
    *('it\'s "<q>"', ".a", "a.", " a ", "case", "CASE", "\u00e9", "e\u0301", "\U0001f600"),
    "n" * 200,
]
ODD_FILES = {name: name.encode() for name in ODD_NAMES}
ODD_DIRECTORIES = {f"{name}/f{i}": name.encode() for i, name in enumerate(ODD_NAMES)}
#: Pairs that differ only at the end of a long name, and of a long path.
LONG_NAMES = {
    stem + end: end.encode() for stem in ("n" * 199, f"{'d' * 150}/" * 2) for end in ("a", "b")
}
TEXT = "\u00e9,1\n" * 1000 + noise(1000).hex()
_PACKED = gzip.compress(TEXT.encode(), mtime=0)
COMPRESSED = {"whole.gz": _PACKED, "cut.gz": _PACKED[:-100]}
#: The one file that a `change` hook is asked to replace.
CHANGING = parse("f=changing")


def fixed(page_size: int) -> dict[str, Layout]:
    """Every layout that a case which only reads may ask for, by its directory's name."""
    small = ["", "f", "f g", "d/", "d/ f", "d/f d/g d/a/ d/b/", "a1 a2 s t"]
    return {f"small{i}": parse(text) for i, text in enumerate(small)} | {
        "file": FILE,
        "sizes": SIZES,
        "large": LARGE,
        "tree": TREE,
        "siblings": SIBLINGS,
        "odd-files": ODD_FILES,
        "odd-directories": ODD_DIRECTORIES,
        "long-names": LONG_NAMES,
        "compressed": COMPRESSED,
        "changing": CHANGING,
        "pages": pages(page_size),
    }


def fixed_tree(page_size: int) -> dict[str, bytes]:
    """What a `load` hook is given."""
    return {
        f"{directory}/{name}": data
        for directory, layout in fixed(page_size).items()
        for name, data in padded(layout).items()
    }
