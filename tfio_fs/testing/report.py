"""How a failure reads, and the table of scheme by area that ends a run."""

from __future__ import annotations

import traceback
from collections import Counter, defaultdict
from pathlib import Path

from tfio_fs.testing.checks import Violation

OUTCOMES = ("passed", "failed", "not offered")
LEGEND = "Each cell is passed/failed/not offered."

_PACKAGE = str(Path(__file__).parent.parent)


def label(scheme: str) -> str:
    return scheme or "(bare)"


def failure(rule: str, violation: Violation) -> str:
    lines = [f"rule:     {violation.rule or rule}", str(violation)]
    if violation.history:
        lines += ["shrunk to these calls:", *(f"    {call}" for call in violation.history)]
    if where := _raised_at(violation.__cause__):
        lines += ["raised at:", where]
    return "\n".join(lines)


def _raised_at(error: BaseException | None) -> str:
    """The last frames that are the plugin's own, in an error or its causes."""
    while error is not None:
        frames = traceback.extract_tb(error.__traceback__)
        if theirs := [frame for frame in frames if not frame.filename.startswith(_PACKAGE + "/")]:
            return "".join(traceback.format_list(theirs[-3:])).rstrip()
        error = error.__cause__
    return ""


class Tally:
    """One outcome for each case."""

    def __init__(self) -> None:
        self._cases: dict[str, tuple[str, str, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._cases)

    def add(self, case: str, scheme: str, area: str, outcome: str) -> None:
        self._cases[case] = (scheme, area, outcome)

    def unexercised(self) -> list[str]:
        """The schemes that offered nothing that the run's cases needed."""
        seen = defaultdict(set)
        for scheme, _, outcome in self._cases.values():
            seen[scheme].add(outcome)
        return sorted(scheme for scheme in seen if seen[scheme] == {"not offered"})

    def _rows(self) -> list[list[str]]:
        counts = Counter(self._cases.values())
        counts.update((scheme, "total", outcome) for scheme, _, outcome in self._cases.values())
        schemes = sorted({scheme for scheme, _, _ in counts})
        areas = sorted({area for _, area, _ in self._cases.values()})

        def cell(scheme: str, area: str) -> str:
            numbers = [counts[scheme, area, outcome] for outcome in OUTCOMES]
            return "/".join(map(str, numbers)) if any(numbers) else "-"

        body = [[area, *(cell(scheme, area) for scheme in schemes)] for area in (*areas, "total")]
        return [["area", *map(label, schemes)], *body]

    def text(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        return "\n".join([*lines, LEGEND])

    def markdown(self) -> str:
        head, *body = self._rows()
        rows = [head, ["---", *["---:"] * (len(head) - 1)], *body]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{LEGEND}\n"
