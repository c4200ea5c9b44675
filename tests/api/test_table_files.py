import csv

import polars as pl
import pytest

import nonmarkov as nm
from nonmarkov.table_files import write_table

LABELS = ["=1+1", "+x", "@x", "-x", "'=1", "''-a", "'plain", "\t=2", "a;=1", 'say "x"', "é"]


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(LABELS)])
@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_text_stays_text_and_comes_back(tmp_path, kind, suffix, separator):
    path = tmp_path / f"log.{suffix}"
    write_table(pl.DataFrame({"=a": pl.Series(LABELS, dtype=kind), "reward": -1.5}), path)
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC))
    assert not any(text.lstrip()[0] in "=+-@" for text, _ in rows)
    assert [number for _, number in rows[1:]] == [-1.5] * len(LABELS)
    log = nm.load(path, action="=a")
    read = [log.actions.value(index) for index in log.taken[:, 0]]
    assert read == [label.strip() for label in LABELS]  # Space around a label is padding.


def test_lists_are_written_as_text(tmp_path):
    write_table(pl.DataFrame({"a": [[1, 2], None]}), tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv")["a"][0] == "[1, 2]"


def test_no_file_is_replaced_unasked(tmp_path):
    frame, path = pl.DataFrame({"a": [1]}), tmp_path / "a.csv"
    path.write_text("mine")
    with pytest.raises(nm.InputError, match="exists already"):
        write_table(frame, path)
    with pytest.raises(nm.InputError, match="must end in"):
        write_table(frame, tmp_path / "a.doc")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    write_table(frame, path, overwrite=True)
    assert pl.read_csv(path).equals(frame)
