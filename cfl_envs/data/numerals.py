"""Numbers as people and spreadsheets write them: either decimal mark, with or without thousands marks."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from cfl_envs.core.arrays import Floats
from cfl_envs.core.errors import InputError

NUMBER_START = re.compile(r"[-+\u2212]?[\d.,]*\d")
_GAPS = " \u00a0\u202f'\u2019"
_DIGIT_GAP = re.compile(rf"(?<=\d)[{_GAPS}](?=\d{{3}}(?!\d))")
# A cell in which the mark cannot be a thousands separator, which shows that it is the decimal mark.
_DECIMAL_PROOF = {
    mark: re.compile(
        rf"^(?![-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d*)?$)[-+\d.,]*[{mark}]", re.MULTILINE
    )
    for mark, other in (".,", ",.")
}


def parse_numbers(
    columns: Iterable[list[str]], *, comma_is_usual: bool, error: Callable[[int, int, str], InputError]
) -> Floats:
    """Shape (rows, columns), with NaN for an empty cell. One decimal mark holds for all cells.

    Args:
        columns: The cells, column by column.
        comma_is_usual: Whether 1,234 is a fraction if no cell settles it, as it is between semicolons.
        error: Builds the error for a column, a row and a cause.
    """
    texts = [_tidy(cells) for cells in columns]

    def first(pattern: re.Pattern[str], mark: str) -> tuple[int, int] | None:
        for column, text in enumerate(texts):
            if mark in text and (match := pattern.search(text)):
                return column, text.count("\n", 0, match.start())
        return None

    point, comma = (first(_DECIMAL_PROOF[mark], mark) for mark in ".,")
    if point and comma:
        raise error(*max(point, comma, key=lambda cell: cell[1]), "mixes decimal points and decimal commas")
    if not point and not comma and (unclear := first(re.compile(r"\d,\d"), ",")):
        if not comma_is_usual or first(re.compile(r"\d\.\d"), "."):
            raise error(*unclear, "is ambiguous: use decimal points and no thousands separators")
        comma = unclear
    values = np.empty((texts[0].count("\n") + 1, len(texts)))
    for column, text in enumerate(texts):
        plain = text.replace(".", "").replace(",", ".") if comma else text.replace(",", "")
        cells = [cell or "nan" for cell in plain.split("\n")]
        try:
            values[:, column] = cells
        except ValueError:
            row = next(row for row, cell in enumerate(cells) if not _is_float(cell))
            raise error(column, row, "is not a number") from None
    return values


def _tidy(cells: list[str]) -> str:
    """One cell a line, without padding, gaps between thousands or typographic minus signs."""
    text = "\0".join(map(str.strip, cells)).replace("\n", "?").replace("\0", "\n")
    if any(gap in text for gap in _GAPS):
        text = _DIGIT_GAP.sub("", text)
    return text.replace("\u2212", "-").replace("_", "?")  # float() would read 1_0 as 10


def _is_float(cell: str) -> bool:
    with suppress(ValueError):
        float(cell)
        return True
    return False
