"""What goes into the journal comes back as it was."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sspe.core.data import Execution
from sspe.store.journal import FILE_NAME, LONG_TEXT, Journal


@pytest.mark.parametrize("piece", ["word ", '{"a":"b"}', '\\":"', "\0"])
def test_a_long_text_is_stored_once(piece):
    run = Execution(output=piece * (LONG_TEXT + 1))
    with closing(Journal(Path(), create=True)) as journal:
        for key in "ab":
            journal.append("execution", key, run)
        assert journal.need("execution", "b", Execution) == run
    with closing(sqlite3.connect(FILE_NAME)) as file:
        assert file.execute("SELECT COUNT(*) FROM texts").fetchone() == (1,)
        assert file.execute("SELECT MAX(LENGTH(body)) FROM records").fetchone()[0] < 100
