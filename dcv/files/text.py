"""From the bytes of a text file to its rows of cells."""

import re
import unicodedata
from collections import Counter
from functools import cache, partial
from io import IncrementalNewlineDecoder
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from fsspec.utils import infer_compression
from pyarrow import csv

from dcv.files.cells import PADDING
from dcv.files.grid import HEAD_ROWS, Grid, Rows
from dcv.files.settings import Settings

_SEPARATORS = (",", "\t", ";", "|", " ", "  ")  # the last two are runs of spaces
_QUOTED = r'"[^"]*(?:""[^"]*)*'  # up to its closing quote
_UNLIKE_A_CELL = re.compile(r"^$|[\t;|]|,(?![\d ])")  # a comma may be a decimal mark or in a phrase
_NUMBER = re.compile(r"[-+]?(?:\d*[.,])?\d+\.?(?:[eE][-+]?\d+)?")


def read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    compression = infer_compression(path.name.lower())
    with path.open("rb") as file:
        data = (compr[compression](file, mode="rb") if compression else file).read()
    if not (name := encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]):
        raise ValueError("This is not a text file. If it is, name its encoding with --encoding.")
    # A table has too few words to tell code pages apart: chardet takes "5°C" for Chinese.
    is_sure = encoding or re.match("(?i)ascii|utf-[^7]", name)
    text = data.decode(name) if is_sure else data.decode("cp1252", "replace")
    if not is_sure and (word := re.search(r"[^\0-\x7f]\w{0,12}", text)):
        notes.append(f"The text is taken for Windows-1252, as in {word[0]!r}; see --encoding.")
    text = IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff").replace("\0", ""))


def text_grid(text: str, name: str, settings: Settings) -> Grid:
    head = "\n".join(text[: 2**22].lstrip("\n").split("\n", HEAD_ROWS)[:HEAD_ROWS])
    if settings.quotes and '"' in head:
        head = re.sub(rf'(?<!\w){_QUOTED}"', "q", head)
    # A TSV file does not quote its commas.
    choices = settings.separator or ("\t;" if ".tsv" in name.lower() else _SEPARATORS)
    fit = cache(partial(_fit, head=head))
    best = next((s for s in choices if fit(s)[0]), "") or max(choices, key=lambda s: fit(s)[:3])
    text, separator, width = _tidied(text, best), best.replace("  ", "\t"), fit(best)[3]
    columns, uneven = _parse(text, separator, width, settings.quotes)
    lines, others = np.arange(len(columns[0]) + len(uneven)) + 1, Rows()
    if '"' in text and (n_lines := text.count("\n") + (text[-1] != "\n")) > len(lines):
        line, at, continued, inside = 1, 0, list[int](), f"[^\n{re.escape(separator)}]"
        for cell in re.finditer(f'(?=")(?<!{inside}){_QUOTED}("(?!{inside}))?', text):
            if height := cell[0].count("\n"):
                line, at = line + text.count("\n", at, cell.start()), cell.start()
                if not cell[1]:  # it has swallowed rows
                    raise ValueError(f"A quote on line {line} is not closed. See also --no-quotes.")
                continued += range(line + 1, line + height + 1)
        lines = np.setdiff1d(np.arange(1, n_lines + 1), continued)
    for n_cells in {row.actual_columns for row in uneven.values()}:
        texts = {n: f"{row.text}\n" for n, row in uneven.items() if row.actual_columns == n_cells}
        cells, _ = _parse("".join(texts.values()), separator, n_cells, settings.quotes)
        others |= Grid(cells, lines[list(texts)], {}).rows(np.arange(len(texts)))
    return Grid(columns, np.delete(lines, list(uneven)), others, usually_points=separator != ";")


def _parse(text: str, separator: str, width: int, quotes: bool) -> tuple[list[Any], dict[int, Any]]:
    """The columns of the rows of this width, and Arrow's account of the others by position."""
    uneven: dict[int, Any] = {}
    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(text.encode() or b"\n"),
        # With threads, Arrow does not know the numbers of the rows.
        csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        csv.ParseOptions(
            delimiter=separator,
            quote_char=quotes and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: uneven.setdefault(row.number - 1, row) and "skip",
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    trim = pc.ascii_trim if text.isascii() else pc.utf8_trim
    return [trim(column, PADDING) for column in table.columns], uneven


def _tidied(text: str, separator: str) -> str:
    """Remove what pads the lines and the cells, so that one character parts those."""
    ends = "".join(line.rstrip()[-1:] for line in text[: 2**16].split("\n", HEAD_ROWS)[:HEAD_ROWS])
    # A spreadsheet that expects another separator pads the lines with its own.
    for other in ",;".replace(separator, ""):
        if ends.startswith(other) or ends.count(other) > 0.9 * len(ends):
            text = "\n".join(line.rstrip(other) for line in text.split("\n"))
    if separator == " ":
        return "\n".join(" ".join(line.removeprefix("# ").split()) for line in text.split("\n"))
    if separator == "  ":
        return "\n".join(re.sub(r"\s\s+", "\t", line.strip()) for line in text.split("\n"))
    if '"' in text and f'{separator} "' in text:  # Arrow sees a quote only at a cell's very start
        return re.sub(f'(?<![^\n{re.escape(separator)}]) *({_QUOTED}")', r"\1", text)
    return text


def _fit(separator: str, head: str) -> tuple[bool, int, bool, int]:
    """If a separator is evident in these lines, its score, if it wins ties, and a row's width."""
    lines = list(filter(str.strip, _tidied(head, separator).split("\n"))) or [""]
    rows = [line.split(separator.replace("  ", "\t")) for line in lines]
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda n: (n > 1, counts[n], n))
    cells, n_even = [cell for row in rows if len(row) == width for cell in row], counts[width]
    if width == 1 or (len(rows[0]) == 1 and n_even < max(2, len(rows) / 10)):
        return False, 0, separator == ",", width  # a stray character in a single column
    if separator[0] == " ":  # spaces part words too, so only numbers speak for them
        score = sum(map(bool, map(_NUMBER.fullmatch, cells[width:]))) or separator == "  "
        is_table = len(rows[0]) > 1 and n_even > len(rows) / 2 and score > 0
        is_table = is_table and not re.search(r"[;|]|,(?!\d)", " ".join(cells))
        return False, n_even + score if is_table else -1, False, width
    is_alone = set(lines[0]).intersection(",\t;|") == {separator}
    # A tab may part the last of the columns that spaces align.
    is_evident = is_alone and n_even == len(rows) and not re.search("  .*\t", lines[-1])
    n_plain = is_evident or sum(not _UNLIKE_A_CELL.search(cell) for cell in cells)
    return is_evident, n_even + n_plain, separator != ",", width  # a comma is likeliest to be text
