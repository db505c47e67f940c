"""Plays the scenarios of gfile_data/, whose outcomes were recorded on TensorFlow 2.22.1.

A scenario file maps a name to its "steps" and its "expected" outcome. Among the steps,
an optional leading object is the set-up ({"a/f": "text", "d": null}; null is a
directory). Each further item is a step, [operation, argument...]:

    "exists"       a function of the module; "GFile" also sets the current file
    ".read"        a method or property of the current file
    "json.load"    any importable function
    "put", "cat"   write (or, with mode "ab", append) / read through another handle
    "tree"         everything in the scenario's directory, with contents
    "walk_except"  walk, dropping one directory name from each listing

In arguments and outcomes a leading "@" is the scenario's own fresh directory and
"$f" is the current file. {"bytes": s}, {"hex": s}, {"bytearray": s}, {"path": s},
{"iter": list}, {"func": dotted} and {"repeat": [s, n]} build other types; a final
{"kw": {...}} holds keyword arguments. An outcome has one entry per step: its value,
or {"error": class name}; later steps still run. Scenarios named "local/..." use
symlinks or the working directory and need a local root.
"""

import contextlib
import hashlib
import importlib
import os
import time
from collections.abc import Iterator

from tfio_fs import errors, gfile

LONGEST_VALUE = 200  # longer strings are recorded as a length and a digest


def error_name(error):
    """The name in tf.errors of the error's status, else that of its own class."""
    if isinstance(error, errors.OpError):
        return error.code.name.title().replace("_", "") + "Error"
    return type(error).__name__


class PathLike:
    """Unlike pathlib.Path, keeps the "//" of a URI."""

    def __init__(self, text):
        self.text = text

    def __fspath__(self):
        return self.text


def resolve(dotted):
    """Import the longest importable prefix of a dotted name, then getattr the rest."""
    try:
        return importlib.import_module(dotted)
    except ModuleNotFoundError as error:
        parent, _, last = dotted.rpartition(".")
        if not parent or not f"{dotted}.".startswith(f"{error.name}."):
            raise
        return getattr(resolve(parent), last)


BUILDERS = {
    "bytes": str.encode,
    "hex": bytes.fromhex,
    "bytearray": lambda text: bytearray(text.encode()),
    "path": PathLike,
    "iter": iter,
    "func": resolve,
    "repeat": lambda pair: pair[0] * pair[1],
}


class Run:
    """One scenario in one directory."""

    def __init__(self, home):
        self.home, self.files = home, []

    def decode(self, arg):
        if isinstance(arg, list):
            return [self.decode(item) for item in arg]
        if isinstance(arg, dict):
            ((kind, value),) = arg.items()
            return BUILDERS[kind](self.decode(value))
        if arg == "$f":
            return self.files[-1]
        if isinstance(arg, str) and arg.startswith("@"):
            return self.home + arg[1:]
        return arg

    def encode(self, value):
        if value is None or isinstance(value, (bool, int, float)):
            return value
        if any(value is file for file in self.files):
            return "$f"
        if isinstance(value, str):
            text = value.replace(self.home, "@")
            if len(text) <= LONGEST_VALUE:
                return text
            return {"length": len(text), "sha256": hashlib.sha256(text.encode()).hexdigest()[:16]}
        if isinstance(value, bytes):
            try:
                return {"bytes": self.encode(value.decode())}
            except UnicodeDecodeError:
                return {"hex": value.hex()}
        if isinstance(value, os.PathLike):
            return {"path": self.encode(os.fspath(value))}
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, (list, tuple, Iterator)):
            return [self.encode(item) for item in value]
        return {"type": type(value).__name__}

    def do_put(self, path, data, mode="wb"):
        with gfile.GFile(path, mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)

    def do_cat(self, path):
        with gfile.GFile(path, "rb") as file:
            data = file.read()
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode()
        return data

    def do_tree(self, prefix=""):
        found = {}
        for name in self.do_listdir(f"{self.home}/{prefix}"):
            path = f"{self.home}/{prefix}{name}"
            if gfile.isdir(path):
                found |= {prefix + name: None} | self.do_tree(f"{prefix}{name}/")
            else:
                found[prefix + name] = self.do_cat(path)
        return found

    def do_GFile(self, *args, **kw):
        self.files.append(gfile.GFile(*args, **kw))
        return self.files[-1]

    def do_listdir(self, *args, **kw):
        return sorted(gfile.listdir(*args, **kw))

    def do_glob(self, *args, **kw):
        return sorted(gfile.glob(*args, **kw))

    def do_stat(self, *args, **kw):
        stat = gfile.stat(*args, **kw)
        if stat.is_directory:  # a directory's length and age depend on the store
            return {"is_directory": True}
        recent = abs(stat.mtime_nsec / 1e9 - time.time()) < 3600
        return {"is_directory": False, "length": stat.length, "recent": recent}

    def do_walk(self, *args, **kw):
        return self.do_walk_except(None, *args, **kw)

    def do_walk_except(self, unwanted, *args, **kw):
        rows = []
        for top, dirs, files in gfile.walk(*args, **kw):
            if unwanted in dirs:
                dirs.remove(unwanted)
            rows.append([top, sorted(dirs), sorted(files)])
        # Sibling order is free; the last row tells top-down from bottom-up.
        return {"rows": sorted(rows), "top_is_last": bool(rows) and rows[-1] == min(rows)}

    def step(self, operation, *args):
        has_kw = bool(args) and isinstance(args[-1], dict) and "kw" in args[-1]
        kw = {k: self.decode(v) for k, v in args[-1]["kw"].items()} if has_kw else {}
        args = self.decode(list(args[:-1] if has_kw else args))
        if operation.startswith("."):
            target = getattr(self.files[-1], operation[1:])
        elif "." in operation:
            target = resolve(operation)
        else:
            target = getattr(self, f"do_{operation}", None) or getattr(gfile, operation)
        return target(*args, **kw) if callable(target) else target

    def play(self, steps):
        given, steps = (steps[0], steps[1:]) if isinstance(steps[0], dict) else ({}, steps)
        gfile.makedirs(self.home)
        for name, data in given.items():
            path = f"{self.home}/{name}"
            gfile.makedirs(path if data is None else path.rpartition("/")[0])
            if data is not None:
                self.do_put(path, self.decode(data))
        outcome, cwd = [], os.getcwd()
        for step in steps:
            try:
                outcome.append(self.encode(self.step(*step)))
            except Exception as error:
                outcome.append({"error": error_name(error)})
        for file in self.files:
            with contextlib.suppress(Exception):
                file.close()
        os.chdir(cwd)
        return outcome
