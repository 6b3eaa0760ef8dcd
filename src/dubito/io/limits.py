"""These limits on a table's size are well above real use. `docs/tables.md` lists them."""

COLUMNS = 10_000
LEVELS = 100_000
CLASSES = 500
CELL_CHARACTERS = 100_000
CELLS = 500_000_000
SHEET_CELLS = 50_000_000
UNPACKED_BYTES = 4_000_000_000
# A compressed file may unpack to this many times its size, or to the allowance if that is more.
UNPACKING_RATIO = 200
UNPACKING_ALLOWANCE = 100_000_000


def check(problem: str, count: int, limit: int, remedy: str) -> None:
    """Raise an error that states the problem and the remedy if `count` exceeds `limit`."""
    if count > limit:
        raise ValueError(f"{problem}: {count:,}, and the limit is {limit:,}. {remedy}")


def check_shape(rows: int, columns: int, cells: int = CELLS) -> None:
    """Refuse a table that has too many columns or cells."""
    check("Too many columns", columns, COLUMNS, "Select fewer, or check the separator (--sep).")
    check("Too many cells", rows * columns, cells, "Use part of the table, or remove stray cells.")


def check_unpacked(size: int, packed: int, streaming: bool = False) -> None:
    """Refuse a file of `packed` bytes that unpacks to an implausible `size`.

    When the file is streamed, it is never in memory at once, so only the ratio is limited.
    """
    limit = max(UNPACKING_ALLOWANCE, UNPACKING_RATIO * packed)
    limit = limit if streaming else min(limit, UNPACKED_BYTES)
    if size > limit:
        raise ValueError(
            f"The file unpacks to more than {limit:,} bytes, the limit for one of its size. "
            "If it is a real table, unpack it first or save it as plain CSV."
        )
