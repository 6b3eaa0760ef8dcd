"""Text in any encoding to UTF-8."""

import codecs
from itertools import islice, pairwise

from dubito.common import notes

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CANDIDATES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"]
_CANDIDATES += ["cp932", "gb18030", "cp949", "cp950", "mac_roman", "utf_16_le", "utf_16_be"]


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return the text in UTF-8, and the encoding that it had."""
    if encoding is None and data.isascii() and b"\0" not in data[:4096]:
        return data, "utf-8"
    encoding = encoding or _guess(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {encoding} text ({error}). Name its encoding with --encoding."
        ) from None


def _guess(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    head = data[:4096]
    wide = head.count(0) > len(head) / 8
    if not wide and _is_utf8(data):
        return "utf-8"

    from charset_normalizer import from_bytes

    # Only lines with other bytes than ASCII say anything about a code page.
    lines = (line for line in data.splitlines() if not line.isascii())
    sample = head if wide else b"\n".join(islice(lines, 500))
    matches = from_bytes(sample, cp_isolation=_CANDIDATES, threshold=0.5)
    best = matches.best()
    if b"\0\0\0" in head or (best is None and b"\0" in head):
        raise ValueError(
            "The file is not a table that dubito reads: CSV, TSV, xlsx, Parquet or JSON Lines. "
            "Save it as one of those or, if it is text, name its --encoding."
        )
    # Letters that stand alone among ASCII ones fit many code pages equally well, and the Western
    # one is then by far the likeliest.
    western = [m for m in matches if "cp1252" in m.could_be_from_charset]
    in_runs = sum(a > 127 and b > 127 for a, b in pairwise(sample))
    lone = not wide and in_runs < sum(byte > 127 for byte in sample) / 3
    prefer = best and western and (lone or western[0].chaos <= best.chaos)
    encoding = "cp1252" if best is None or prefer else best.encoding
    if not wide:
        notes.note(f"Read the text as {encoding}. If letters look wrong, set --encoding.")
    return encoding


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
