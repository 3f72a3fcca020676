"""Real databases, each behind the same two calls."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import date, time
from pathlib import Path

import pytest


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def store(self, name, columns):
        """Make a table from a dict of each column's name to its SQL type and cells."""
        name, mark = _quote(name), "%s" if self.dialect == "postgres" else "?"
        types = ", ".join(f"{_quote(column)} {kind}" for column, (kind, _) in columns.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {name}")
        self.connection.execute(f"CREATE TABLE {name} ({types})")
        cells = [
            cell for row in zip(*(c for _, c in columns.values()), strict=True) for cell in row
        ]
        if self.dialect == "sqlite":
            cells = [str(cell) if isinstance(cell, date | time) else cell for cell in cells]
        rows = [f"({', '.join([mark] * len(columns))})"] * (len(cells) // len(columns))
        name = name.replace("%", "%%") if self.dialect == "postgres" else name
        self.connection.execute(f"INSERT INTO {name} VALUES {', '.join(rows)}", cells)

    def rows(self, query):
        return self.connection.execute(query).fetchall()


def _quote(name):
    return '"' + name.replace('"', '""') + '"'


def sqlite():
    return closing(sqlite3.connect(":memory:"))


def duckdb():
    options = {"threads": 1, "autoinstall_known_extensions": False}
    return pytest.importorskip("duckdb").connect(config=options)


@contextmanager
def postgres():
    """Start a server of our own on the loopback address, and connect to it."""
    psycopg = pytest.importorskip("psycopg")
    folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders)) or pytest.skip(
        "needs PostgreSQL"
    )
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        options = f"-h 127.0.0.1 -p {port} -F -c unix_socket_directories="
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            address = {"host": "127.0.0.1", "port": port, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
