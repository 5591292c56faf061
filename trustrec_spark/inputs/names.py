"""Which of an input's columns is which of ours."""

import re
from collections.abc import Sequence

from trustrec_spark.config.sources import Source
from trustrec_spark.errors import InputError

_HEADER_WORD = re.compile(
    r"\W*(user|item|product|movie|sku|name|trust|follow|friend|from|to|source|target|src|dst)"
    r"(e[edr])?(_?id)?|\D*([ _]id|(?-i:Id|ID))|id",
    re.IGNORECASE,
)


def simplified(name: str) -> str:
    return name.strip().lower()


def names_columns(row: Sequence[str], source: Source) -> bool:
    """Whether this row holds the name of every required column."""
    wanted = [source.columns.get(ours, ours) for ours in source.required]
    names = [simplified(name) for name in wanted if isinstance(name, str)]
    return bool(names) and set(names) <= set(map(simplified, row))


def looks_like_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row whose names we do not know is a header all the same."""
    if any(_has_digit(cell) and not cell[0].isalpha() for cell in row):
        return False
    above_numbers = any(
        cell and not _has_digit(cell) and all(_has_digit("".join(r[at : at + 1])) for r in below)
        for at, cell in enumerate(row)
    )
    return bool(below and above_numbers) or all(map(_HEADER_WORD.fullmatch, row[:2]))


def positions_by_name(name: str, source: Source, header: Sequence[str]) -> dict[str, int]:
    """The position of each of our columns that the input has."""
    positions: dict[str, int] = {}
    # A column that is mapped to one of ours does not also count under its own name.
    mapped_first = sorted(source.required + source.optional, key=lambda c: c not in source.columns)
    for ours in mapped_first:
        theirs = source.columns.get(ours, ours)
        if theirs == "":
            continue
        if isinstance(theirs, int):
            matches = [theirs - 1] if theirs <= len(header) else []
        else:
            matches = [at for at, cell in enumerate(header) if cell == theirs] or [
                at for at, cell in enumerate(header) if simplified(cell) == simplified(theirs)
            ]
        if ours not in source.columns:
            matches = [at for at in matches if at not in positions.values()]
        if len(matches) > 1:
            raise InputError(
                f"[{name}] has {len(matches)} columns named `{theirs}`. Choose one by its "
                f"position: columns = {{ {ours} = {matches[0] + 1} }}."
            )
        if matches:
            positions[ours] = matches[0]
        elif ours in source.required or ours in source.columns:
            hint = " Feedback without ratings belongs under [events]." if ours == "rating" else ""
            raise InputError(
                f"[{name}] has no column `{theirs}`. Its columns: {listed(header)}.\n"
                f'Name the right one: columns = {{ {ours} = "..." }}.{hint}'
            )
    return positions


def positions_in_order(name: str, source: Source, first_row: Sequence[str]) -> dict[str, int]:
    """The same for a file without a header, whose columns come in a documented order."""
    order = source.required + source.then_by_position
    given = {ours: theirs for ours, theirs in source.columns.items() if theirs != ""}
    if named := [theirs for theirs in given.values() if isinstance(theirs, str)]:
        raise InputError(
            f"[{name}] has no header that names `{named[0]}`. Its first row: {listed(first_row)}.\n"
            "Without a header, give positions from 1: columns = { user = 2, item = 1 }."
        )
    positions = {ours: int(theirs) - 1 for ours, theirs in given.items()}
    for at, ours in enumerate(order[: len(first_row)]):
        if ours not in source.columns and at not in positions.values():
            positions[ours] = at
    for ours in (*source.required, *given):
        if positions.get(ours, len(first_row)) >= len(first_row):
            raise InputError(
                f"[{name}] has no column for `{ours}`. Its first row: {listed(first_row)}.\n"
                f"A file without a header is read as {', '.join(order)}; "
                "`columns` and `delimiter` change that."
            )
    return positions


def listed(values: Sequence[object], most: int = 15) -> str:
    shown = ", ".join(repr(value)[:60] for value in values[:most])
    return shown + (", ..." if len(values) > most else "")


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
