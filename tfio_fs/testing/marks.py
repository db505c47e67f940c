"""Marks that the cases of several areas share."""

import pytest

#: Of several names for one filesystem, only the first gets such a case.
slow = pytest.mark.once_per_filesystem

#: Gives a promise about a small write its twin for a write in parts. See `Site.payload`.
sizes = pytest.mark.parametrize("size", ["small", pytest.param("large", marks=slow)])

cached = pytest.mark.parametrize("cached", [False, True], ids=["cache_off", "cache_on"])
