"""The cells of a text file or a workbook, before anything is known of their meaning."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from dawf.core.errors import InputError, unknown_name
from dawf.problem.data.options import Options

MAX_FILE_BYTES = 2**30
MAX_CELLS = 50_000_000
MAX_COLUMNS = 16_384
MAX_WORKBOOK_BYTES = 2**29  # unpacked
MAX_WORKBOOK_PACKING = 200  # real sheets shrink about 10 times
MAX_SHEET_ROWS = 2**20  # Excel's own limit
SAMPLE_ROWS = 200
SEPARATORS = "\t;|,"  # a comma comes last, since it may also be a decimal mark
UNSAVED_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)
NUMBER_LIKE = re.compile(r"\s*[<>~]? ?[-+−(]?[.,]?\d")


def check_size(cells: int, columns: int = 0) -> None:
    if cells > MAX_CELLS or columns > MAX_COLUMNS:
        raise InputError(f"It is past the limit of {MAX_CELLS:,} cells or {MAX_COLUMNS:,} columns.")


def text_cells(path: Path, options: Options) -> tuple[pd.DataFrame, str]:
    """The cells as text, with a row for each line, and their separator."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError("It is past the limit of 1 GiB.")
    try:
        text = path.read_text(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"It is not text in {options.encoding.removesuffix('-sig')} ({error}). Save it as "
            "UTF-8, or set `encoding`, such as to 'cp1252' or 'utf-16'."
        ) from None
    if "\0" in text:  # pandas would cut a cell short there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Row {line} has a NUL character. Remove it, or set `encoding`.")
    text = re.sub(r"\A(#.*\n)+", lambda head: re.sub(r"(?m)^#+ *", "", head[0]), text)
    text = re.sub(r"\A(sep=.|```\w*)\n", "\n", text).rstrip("\n").removesuffix("\n```") + "\n"
    sample = list(itertools.islice(io.StringIO(text[: 2**24]), SAMPLE_ROWS))
    try:
        separator = options.separator or _separator(sample)
        width = max([1, *_widths(sample, separator)])
        check_size(width * text.count("\n"), width)
        cells = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        reason = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"{reason}. Mend that line, or set `separator`.") from None
    return cells, separator


def _widths(lines: list[str], separator: str) -> list[int]:
    if separator == " ":
        lines = [" ".join(line.split()) + "\n" for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [len(row) for row in rows if len(row) > 1 or "".join(row).strip()]


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of fields."""

    def agreement(separator: str) -> int:
        widths = _widths(lines, separator)
        usual = max(Counter(each for each in widths if each > 1).values(), default=0)
        return usual if widths and max(widths[len(widths) // 2 :]) > 1 else 0

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) or not agreement(" ") else " "


def workbook_cells(path: Path, options: Options) -> pd.DataFrame:
    """Numbers and dates keep their types."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(each.file_size for each in archive.infolist())
        if unpacked > min(MAX_WORKBOOK_BYTES, 2**24 + MAX_WORKBOOK_PACKING * path.stat().st_size):
            raise InputError(f"It would unpack to {unpacked:,} bytes, which is past the limit.")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # on styles and extensions that it does not keep
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _sheet(book, options.sheet)
            rows = _rows(sheet, MAX_SHEET_ROWS + 1)
            with sheet._get_source() as source:
                unsaved = UNSAVED_FORMULA.search(source.read())
    except (zipfile.BadZipFile, SyntaxError, KeyError, OSError) as error:
        raise InputError(f"It is not an Excel workbook that can be read: {error}.") from None
    if unsaved:  # it would pass for a missing value
        raise InputError(
            f"The formula in cell {unsaved[1].decode()} has no saved value. Open the workbook in a "
            "spreadsheet program, and save it."
        )
    if len(rows) > MAX_SHEET_ROWS:
        raise InputError(f"It is past the limit of {MAX_SHEET_ROWS:,} rows.")
    return pd.DataFrame(dict(enumerate(itertools.zip_longest(*rows))), dtype=object).fillna("")


def _rows(sheet: Any, most: int) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows, width = [], 0
    for row in itertools.islice(sheet.iter_rows(values_only=True), most):
        rows.append(tuple(row))
        width = max(width, len(row))
        check_size(width * len(rows), width)
    return rows


def _sheet(book: Any, wanted: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(unknown_name("`sheet`", wanted, sheets))
        return sheets[wanted]
    tables = [
        title
        for title, sheet in sheets.items()
        if sum(any(map(is_number_like, row)) for row in _rows(sheet, SAMPLE_ROWS)) > 1
    ] or list(sheets)
    if len(tables) != 1:
        raise InputError(f"It has the sheets {tables}. Choose one with `sheet`.")
    return sheets[tables[0]]


def is_number_like(cell: Any) -> bool:
    """Dates count too."""
    return bool(NUMBER_LIKE.match(str(cell)))
