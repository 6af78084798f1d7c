"""ARFF, which is comma-separated text below a list of its attributes."""

import re

from dcv.files.settings import Settings

_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_ATTRIBUTE = rf"(?im)^\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{\s*({_QUOTED}|[^,}}]+))?"


def arff_as_csv(text: str, settings: Settings) -> str:
    """The same lines as CSV. The header and the nominal columns are put in `settings`."""
    if not (data := re.search(r"(?im)^[ \t]*@data\b.*", text)):
        raise ValueError("There is no line @data, with which the rows of an ARFF file begin.")
    head, found = text[: data.start()], re.findall(_ATTRIBUTE, text[: data.start()])
    settings.header, settings.separator, settings.decimal[""] = head.count("\n") + 1, ",", ["."]
    settings.text = [*settings.text, *(_unquoted(name) for name, label in found if label)]

    def dense(row: re.Match[str]) -> str:  # a sparse row leaves out zeros and first labels
        given = dict(re.findall(rf"(\d+)\s+({_QUOTED}|[^,]+)", row[1]))
        return ",".join(given.get(str(i), label or "0") for i, (_, label) in enumerate(found))

    rows = re.sub(r"(?m)^[ \t]*\{(.*)\}[ \t]*$", dense, text[data.end() :])
    rows = "\n" * head.count("\n") + ",".join(name for name, _ in found) + rows
    return re.sub(
        rf"(?m)(?<![^,\s])(?:({_QUOTED})|%.*|\?(?![^,\s]))|,(?=[ \t]*(,|$))", _as_csv, rows
    )


def _unquoted(cell: str) -> str:
    return (
        re.sub(r"\\(.)", lambda m: m[1].strip("nrt") or " ", cell[1:-1])
        if cell[0] in "'\""
        else cell
    )


def _as_csv(found: re.Match[str]) -> str:  # remarks, question marks and spare commas go
    return '"' + _unquoted(found[1]).replace('"', '""') + '"' if found[1] else ""
