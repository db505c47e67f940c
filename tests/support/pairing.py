"""A pytest plugin that runs each mutant, and the sound class under it, on that mutant's case only.

With `-k`, pytest would first make every case for every scheme, which takes longer than the run.
"""

from collections import defaultdict

import pytest

from support import mutants

#: For each scheme, the cases to run: each a function's name, then any of its parameters.
WANTED = defaultdict(list)
for cls, case in mutants.CASES.items():
    base = next(each for each in cls.__mro__ if each.__module__ != mutants.__name__)
    for each in (cls, base):
        WANTED[each.__name__.lower()].append(case.split())


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc):
    run = metafunc.config.pluginmanager.get_plugin("tfio_fs-conformance-run")
    every, name = run.requests, metafunc.function.__name__
    run.requests = [r for r in every if any(case[0] == name for case in WANTED[r.scheme])]
    try:
        return (yield)
    finally:
        run.requests = every


def is_wanted(item):
    parameters = set(item.callspec.id.split("-"))
    cases = (case for scheme in parameters & WANTED.keys() for case in WANTED[scheme])
    return any(case[0] == item.originalname and set(case[1:]) <= parameters for case in cases)


def pytest_collection_modifyitems(items):
    items[:] = filter(is_wanted, items)
