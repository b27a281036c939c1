"""Reads a map that is typed as rows of text."""

import re
import textwrap
from collections import Counter

import numpy as np

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Report
from enliven._maps.grid import CLOSED_DOOR, FLOOR, WALL, Tiles, check_size
from enliven._util.text import quote

_CODES = bytes.maketrans(b". #D", bytes([FLOOR, FLOOR, WALL, CLOSED_DOOR]))
_UNKNOWN = re.compile("[^. #D]")


def read_rows(value: object, report: Report, path: KeyPath) -> Tiles | None:
    """Takes a list of rows or one block of text. Gives `None` if it has reported a fault."""
    at = path
    try:
        rows = _listed(value)
        for index, row in enumerate(rows):
            at = path if isinstance(value, str) else (*path, index)
            _check_row(row, index)
        # Spaces at the end are floor only if the rows need them to be of one length.
        trimmed = [row.rstrip() for row in rows]
        if len(set(map(len, trimmed))) == 1 or len(set(map(len, rows))) > 1:
            rows = trimmed
        width = Counter(map(len, rows)).most_common(1)[0][0]
        for index, row in enumerate(rows):
            at = path if isinstance(value, str) else (*path, index)
            if len(row) != width:
                cause = f"row {index} has {len(row):,} tiles, but others have {width:,}"
                raise Invalid(cause, 'Fill it out with "." or "#". Rows count from 0.')
        at = path
        if not width:
            raise Invalid("the rows are empty")
        check_size(width, len(rows))
    except Invalid as fault:
        report.error(at, fault.cause, fault.fix)
        return None
    codes = re.sub(r"[^\S ]", " ", "".join(rows)).encode().translate(_CODES)
    return np.frombuffer(codes, np.uint8).reshape(len(rows), width)


def _listed(value: object) -> list[str]:
    if isinstance(value, str):
        rows = textwrap.dedent("\n".join(value.lstrip("\ufeff").splitlines())).strip("\n")
        if "\n" not in rows and " " in rows.strip():
            raise Invalid("the rows have run together on one line", 'In YAML, write "rows: |".')
        value = rows.split("\n")
    if not isinstance(value, list | tuple):
        raise Invalid(f"expected rows, not {values.describe(value)}", 'Write ["###", "#.D"].')
    if not value:
        raise Invalid("there are no rows")
    check_size(max((len(it) for it in value if isinstance(it, str)), default=0), len(value))
    return list(value)


def _check_row(row: object, index: int) -> None:
    if not isinstance(row, str):
        fix = 'Put it in quotes: in YAML, "#" starts a comment.'
        raise Invalid(f"expected a row of text, not {values.describe(row)}", fix)
    if found := _UNKNOWN.search(row.rstrip()):
        name = quote(found[0]) if "!" <= found[0] <= "~" else f"U+{ord(found[0]):04X}"
        cause = f"unknown tile {name} at column {found.start()}, row {index}"
        raise Invalid(cause, 'Write "#" for a wall, "D" for a door, and "." or a space for floor.')
