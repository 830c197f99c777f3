"""What the cells of a text table mean."""

import re
import unicodedata
from collections import Counter

from gossipml.data.formats.features import EMPTY, NUMBERS, TEXT
from gossipml.errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."}
TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBER_LIKE = re.compile(
    r"[-+(\u2212]?[$€£¥]? ?-?(\d[\d.,'\u2019 ]*|[.,]\d+)([eE][-+]?\d+)? ?[-%€$£)]?"
)
_DOTTED = re.compile(
    r"\d+(\.\d+){2,}"
)  # a date, a version or an address, unless the dots mark thousands
_ACCOUNTED = re.compile(r"\((.+)\)|(.+)-")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(_\d{3})+(\.\d*)?")


def number_in(cell: str, decimal: str) -> float | None:
    """As spreadsheets write them too: with thousands marked, a currency, or as true and false."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-")
    if negative := _ACCOUNTED.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if "_" in text or text.lower() in TRUTHS:
        return TRUTHS.get(text.lower())
    text = re.sub(r"[$€£¥]", "", text).strip()
    marked = re.sub(r"[.' \u2019]" if decimal == "," else r"[,' \u2019]", "_", text).replace(
        ",", "."
    )
    try:
        return None if "_" in marked and not _GROUPED.fullmatch(marked) else float(marked)
    except ValueError:
        return None


def kind_of(cell: str) -> str:
    word = unicodedata.normalize("NFKC", cell).strip().lower()
    if word in MISSING:
        return EMPTY
    if _DOTTED.fullmatch(word) and number_in(word, ",") is None:
        return TEXT
    return (
        NUMBERS
        if _NUMBER_LIKE.fullmatch(word)
        or word in TRUTHS
        or word.lstrip("+-") in ("inf", "infinity")
        else TEXT
    )


def kinds_of(rows: list[list[str]], width: int) -> list[str]:
    counts = [Counter(map(kind_of, {row[at] for row in rows})) for at in range(width)]
    return [
        NUMBERS if count[NUMBERS] >= max(count[TEXT], 1) else TEXT if count[TEXT] else EMPTY
        for count in counts
    ]


def decimal_of(cells: list[str], separator: str, path: str) -> str:
    """A comma is the decimal mark where it cannot mark thousands."""
    commas = [cell for cell in cells if "," in cell]
    if not commas:
        return "."
    if any(number_in(cell, ".") is None and number_in(cell, ",") is not None for cell in commas):
        return ","
    if separator != "," and not any("." in cell or cell.count(",") > 1 for cell in cells):
        raise InputError(
            f"{path} has {commas[0]!r}, which may be a fraction or thousands: save it with decimal points"
        )
    return "."
