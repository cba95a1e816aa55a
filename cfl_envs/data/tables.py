"""The one reader of CSV files, as spreadsheets and people save them."""

import csv
import io
import itertools
import re
import reprlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cfl_envs.core.arrays import Floats, Ints
from cfl_envs.core.errors import InputError
from cfl_envs.data.files import line_error

if TYPE_CHECKING:
    import pandas as pd

MAX_COLUMNS = 50_000
_MAX_HEADER_LINE = 100
_MAX_LINE_CHARS = 2**21
_SEPARATORS = ",;\t| "
_SPARE_COLUMNS = 4  # room for separators that trail each row
_MISSING = ["", "NA", "NaN", "nan", "N/A", "#N/A", "null", "NULL"]
_NUMBER = re.compile(r"[-+\u2212]?[\d.,]*\d")
_DIGIT_GAP = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")
# A cell in which the mark cannot be a thousands separator, which shows that it is the decimal mark.
_DECIMAL_PROOF = {
    mark: re.compile(
        rf"^(?![-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d*)?$)[-+\d.,]*[{mark}]", re.M
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class TextColumn:
    """Row i holds `values[codes[i]]`."""

    values: list[str]
    codes: Ints


@dataclass(frozen=True)
class Rows:
    """The rows of a table that are not blank."""

    numbers: Floats
    """Shape (rows, number columns asked for); NaN where a cell is empty."""
    texts: list[TextColumn]
    line: Callable[[int], int]
    """The file's line number of a row."""


@dataclass(frozen=True)
class Table:
    """A header and the text below it."""

    path: Path
    names: list[str]
    """Lower case, with every run of other characters than letters and digits as one underscore."""
    separator: str
    header_line: int
    body: str

    def column(self, aliases: Sequence[str]) -> int | None:
        """The column with the first of these names that occurs."""
        name = next((alias for alias in aliases if alias in self.names), None)
        if name is None:
            return None
        if self.names.count(name) > 1:
            raise line_error(self.path, self.header_line, f"two columns are named {name!r}")
        return self.names.index(name)

    def first_cell(self, column: int) -> str:
        row = next((row for _, row in self._records() if _filled(row)), [])
        return row[column].strip() if column < len(row) else ""

    def read(self, numbers: Sequence[int], texts: Sequence[int] = (), optional: Collection[int] = ()) -> Rows:
        """Parse these columns. Only the number columns in `optional` may have empty cells."""
        try:
            frame = self._parse(numbers, texts, "float64")
            values = frame[list(numbers)].to_numpy(np.float64)
        except InputError:
            raise
        except ValueError:  # decimal commas, or a cell that is no number
            frame = self._parse(numbers, texts, "object")
            values = self._convert(frame, numbers)
        columns = [_text_column(frame[column]) for column in texts]
        records = frame.index.to_numpy()

        def line(row: int) -> int:
            return self._line(records[row])

        bad = np.isinf(values) | (np.isnan(values) & ~np.isin(numbers, list(optional)))
        if bad.any():
            row, place = np.unravel_index(bad.argmax(), bad.shape)
            cause = "has no value" if np.isnan(values[row, place]) else "is infinite"
            raise line_error(self.path, line(int(row)), f"column {self.names[numbers[place]]!r} {cause}")
        for column, text in zip(texts, columns, strict=True):
            if "" in text.values:
                empty = int(np.argmax(text.codes == text.values.index("")))
                raise line_error(self.path, line(empty), f"column {self.names[column]!r} has no value")
        return Rows(values, columns, line)

    def _parse(self, numbers: Sequence[int], texts: Sequence[int], number_type: str) -> "pd.DataFrame":
        """The rows that hold anything, indexed by their place among all records of the body."""
        import pandas as pd

        width = len(self.names)
        columns = range(width + _SPARE_COLUMNS)
        types = dict.fromkeys(columns, "object") | dict.fromkeys(range(width, len(columns)), "category")
        types |= dict.fromkeys(texts, "category") | dict.fromkeys(numbers, number_type)
        missing: Any = {column: [""] for column in columns} | dict.fromkeys(numbers, _MISSING)
        # pandas takes the width from the first row, and would make an index of cells beyond the names.
        ruler = self.separator.join(['""'] * len(columns))
        try:
            frame = pd.read_csv(
                io.BytesIO(f"{ruler}\n{self.body}".encode()),
                sep=r"\s+" if self.separator == " " else self.separator,
                names=columns,
                dtype=types,
                keep_default_na=False,
                na_values=missing,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except pd.errors.ParserError:
            raise self._shape_error() from None
        frame.index -= 1
        filled = frame.notna().to_numpy()
        if filled[:, width:].any():
            raise self._shape_error()
        frame = frame.iloc[np.flatnonzero(filled.any(axis=1))]
        if frame.empty:
            raise line_error(self.path, self.header_line, "there are no rows below the header")
        return frame

    def _convert(self, frame: "pd.DataFrame", numbers: Sequence[int]) -> Floats:
        """Numbers with either decimal mark and with thousands separators; one convention holds for a file."""
        texts = {column: _tidy(frame[column].fillna("").tolist()) for column in numbers}

        def error(column: int, row: int, cause: str) -> InputError:
            cell = f"{reprlib.repr(frame[column].iloc[row])} in column {self.names[column]!r}"
            return line_error(self.path, self._line(frame.index[row]), f"{cell} {cause}")

        def first(pattern: re.Pattern[str], mark: str) -> tuple[int, int] | None:
            for column, text in texts.items():
                if mark in text and (match := pattern.search(text)):
                    return column, text.count("\n", 0, match.start())
            return None

        point, comma = (first(_DECIMAL_PROOF[mark], mark) for mark in ".,")
        if point and comma:
            raise error(
                *max(point, comma, key=lambda cell: cell[1]), "mixes decimal points and decimal commas"
            )
        if not point and not comma and (unclear := first(re.compile(r"\d,\d"), ",")):
            if self.separator != ";" or first(re.compile(r"\d\.\d"), "."):
                raise error(*unclear, "is ambiguous: use decimal points and no thousands separators")
            comma = unclear
        values = np.empty((len(frame), len(numbers)))
        for place, (column, text) in enumerate(texts.items()):
            plain = text.replace(".", "").replace(",", ".") if comma else text.replace(",", "")
            cells = [cell or "nan" for cell in plain.split("\n")]
            try:
                values[:, place] = cells
            except ValueError:
                row = next(row for row, cell in enumerate(cells) if not _is_float(cell))
                raise error(column, row, "is not a number") from None
        return values

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record of the body with the line on which it starts. Slow: for first rows and for errors."""
        lines = (line.strip() if self.separator == " " else line for line in _lines(self.body))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        start = self.header_line + 1
        try:
            for row in reader:
                yield start, row
                start = self.header_line + reader.line_num + 1
        except csv.Error:
            raise line_error(self.path, start, "a cell is too long, or a quote is never closed") from None

    def _line(self, record: int) -> int:
        return next(itertools.islice(self._records(), record, None), (self.header_line + record + 1,))[0]

    def _shape_error(self) -> InputError:
        width, line = len(self.names), self.header_line
        for line, row in self._records():
            if _filled(row[width:]) or len(row) > width + _SPARE_COLUMNS:
                return line_error(self.path, line, f"{len(row)} cells, but the header has {width}")
        return line_error(self.path, line, "a quote is never closed, or the row does not fit the header")


def find_table(path: Path, text: str, is_header: Callable[[set[str]], bool], expected: str) -> Table:
    """The table below the first line whose names satisfy `is_header`; `expected` describes such a line."""
    head = list(itertools.islice(_lines(text), _MAX_HEADER_LINE + 1))
    if max(map(len, head)) > _MAX_LINE_CHARS:
        raise InputError(f"{path}: a line is longer than the limit of {_MAX_LINE_CHARS:,} characters")
    found = []
    for separator in _SEPARATORS:
        for index, line in enumerate(head[:_MAX_HEADER_LINE]):
            if separator in line and _NUMBER.fullmatch(line[: line.index(separator)]):
                continue  # data; splitting a hundred wide rows would cost more than a small file does
            names = _names(line, separator)
            if len(names) > 1 and is_header(set(names)):
                below = next(
                    (cells for row in head[index + 1 :] if _filled(cells := _cells(row, separator))), []
                )
                has_numbers = any(_NUMBER.match(cell.strip()) for cell in below)
                found.append((not has_numbers, separator == " ", index, -len(names), separator, names))
    if not found:
        raise InputError(f"{path}: found no header with {expected} in the first {_MAX_HEADER_LINE} lines")
    # A title can hold the same words as a header, but numbers do not follow it.
    _, _, index, _, separator, names = min(found)
    if len(names) > MAX_COLUMNS:
        raise line_error(path, index + 1, f"more than the limit of {MAX_COLUMNS:,} columns")
    return Table(path, names, separator, index + 1, text[sum(map(len, head[: index + 1])) :])


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), [])
    return []


def _names(line: str, separator: str) -> list[str]:
    cells = _cells(line.removeprefix("#"), separator)  # NumPy writes a header as a comment
    return [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells[: MAX_COLUMNS + 1]]


def _filled(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _tidy(cells: list[str]) -> str:
    """One cell a line, without padding, gaps between thousands or typographic minus signs."""
    text = "\0".join(map(str.strip, cells)).replace("\n", "?").replace("\0", "\n")
    if any(gap in text for gap in " \u00a0\u202f'\u2019"):
        text = _DIGIT_GAP.sub("", text)
    return text.replace("\u2212", "-").replace("_", "?")  # float() would read 1_0 as 10


def _is_float(cell: str) -> bool:
    with suppress(ValueError):
        float(cell)
        return True
    return False


def _text_column(cells: "pd.Series[str]") -> TextColumn:
    spellings = [str(value).strip() for value in cells.cat.categories] + [""]  # code -1 is an empty cell
    codes = cells.cat.codes.to_numpy(np.int64) % len(spellings)
    values = sorted({spellings[code] for code in np.flatnonzero(np.bincount(codes))})
    places = {value: place for place, value in enumerate(values)}
    return TextColumn(values, np.array([places.get(value, -1) for value in spellings], np.int64)[codes])
