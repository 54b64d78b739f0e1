"""Edits a closed store behind pmud's back, with the checksums of daemon/store/checksum.h."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any, Iterable

CHECKED_TABLES = ("state", "sessions", "layouts", "marks", "batches", "chunks", "profile_segments", "profile_blocks")


def checksum(*values: Any) -> int:
    data = b""
    for value in values:
        if value is None:
            data += b"\5"
        elif isinstance(value, int):
            data += b"\1" + value.to_bytes(8, "little", signed=True)
        elif isinstance(value, str):
            data += b"\3" + len(value.encode()).to_bytes(8, "little") + value.encode()
        else:
            data += b"\4" + len(value).to_bytes(8, "little")
    total = 0xcbf29ce484222325
    for byte in data:
        total = (total ^ byte) * 0x100000001b3 % 2**64
    return total - (total >> 63 << 64)


def checked_columns(connection: sqlite3.Connection, table: str) -> Iterable[str]:
    return [name for name, in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))][:-1]


def edit_store(db: Path, *statements: str) -> None:
    with contextlib.closing(sqlite3.connect(db)) as connection, connection:
        connection.create_function("checksum", -1, checksum)
        for statement in statements:
            connection.execute(statement)
        for table in CHECKED_TABLES:
            columns = ", ".join(checked_columns(connection, table))
            connection.execute(f"UPDATE {table} SET checksum = checksum({columns})")
