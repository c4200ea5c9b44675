"""A log gives the same steps however it was saved, or a message that names the cause."""

import subprocess
import sys

import gymnasium
import numpy as np
import polars as pl
import pytest
import xlsxwriter

import nonmarkov as nm
from nonmarkov.sources.logs import reading
from nonmarkov.table_files import write_table

CLEAN = """\
episode,step,mood,weight,action,reward
007,0,calm,70.5,wait,-1250.25
007,1,très mal,71.25,treat,0.5
012,0,calm,64.125,treat,2
"""


@pytest.fixture
def load(tmp_path):
    def loaded(text, name="log.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return nm.load(tmp_path / name, **options)

    return loaded


def assert_clean(log):
    assert log.seen.tolist() == [[0, 70.5], [1, 71.25], [0, 64.125]]
    assert log.observations.fields[0].values == ("calm", "très mal")
    assert [log.actions.value(index) for index in log.taken[:, 0]] == ["wait", "treat", "treat"]
    assert (log.rewards.tolist(), log.offsets.tolist()) == ([-1250.25, 0.5, 2], [0, 2, 3])


def european(text, separator=";"):
    return text.replace(",", separator).replace(".", ",")


@pytest.mark.parametrize(
    "change",
    [
        str,
        european,
        lambda text: european(text, "\t"),
        lambda text: european(text).replace("1250", "1.250"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace("-1250.25", '"-1,250.25"'),
        lambda text: text.replace("episode", "Episode").replace("action", "ACTION"),
        lambda text: 'The "action" study, reward in euros\n\n' + text,
        lambda text: "Export;;;;;\n" + european(text),
        lambda text: text.replace("\n", "\n\n") + ",,,,,\n",
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", ",\n"),
        lambda text: "\ufeffTitle\r\n\r\n" + european(text).replace("\n", "\r\n\r\n"),
    ],
)
def test_ways_to_save_a_csv(load, change):
    log = load(change(CLEAN))
    assert_clean(log)
    assert log.table()[:, 0].to_list() == ["007", "007", "012"]
    assert log.table()[:, 5].to_list() == log.rewards.tolist()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl"])
def test_formats(load, tmp_path, suffix):
    write_table(load(CLEAN).table(), path := tmp_path / f"a [1]*.{suffix}")
    assert_clean(nm.load(str(path)))


def test_a_mark_that_could_be_either_is_settled_or_refused(load):
    for text in ("action;reward\na;1.250\n", 'action,reward\na,"1,250"\n'):
        with pytest.raises(nm.InputError, match=r"row 2, column 'reward'.*two ways"):
            load(text)
        assert {load(text, decimal=mark).rewards[0] for mark in ".,"} == {1.25, 1250}
    assert load("x;action;reward\n0,5;a;1.250\n").rewards[0] == 1250
    assert load("x;action;reward\n0.5;a;1.250\n").rewards[0] == 1.25
    with pytest.raises(nm.InputError, match="two ways"):
        load("x\taction\treward\n0,5\ta\t1.250\n")


def test_late_rows_may_differ_from_early_ones(load):
    log = load("episode,action,reward\n" + "1.1,1,1\n" * 2000 + "1.10,stop,0.5\n")
    assert (log.n_episodes, log.actions.values, log.rewards[-1]) == (2, ("1", "stop"), 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\n" + CLEAN.replace("\n012", "\n\n012").replace(",2\n", ",x\n"),
            "row 6, column 'reward': 'x'",
        ),
        (CLEAN.replace("71.25", "NA"), "row 3, column 'weight': the cell is empty"),
        (CLEAN.replace("71.25", "about 71"), "row 3, column 'weight': 'about 71' is not a number"),
        (CLEAN.replace("71.25", "71,25"), "row 3: 7 cells, and the header has 6"),
        (CLEAN.replace("70.5", "70,5"), "row 2: 7 cells, and the header has 6"),
        (CLEAN.replace("très", '"très'), "row 3: a quote is out of place"),
        (CLEAN.replace("très", 'tr"ès'), "row 3: a quote is out of place"),
        (CLEAN.replace("mood", "*"), "rename the column"),
        (CLEAN.replace("wait", "NA"), "row 2, column 'action': the cell is empty"),
        (CLEAN.replace(",0.5", ",1e999"), "row 3, column 'reward': inf is not a finite"),
        (CLEAN.replace("weight", "mood"), "columns 3 and 4 are both named 'mood'"),
        (CLEAN.replace("reward", "rewards"), "Did you mean 'rewards'"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.splitlines()[0], "a header and no rows"),
        ("\n\n", "is empty"),
    ],
)
def test_faults_are_placed(load, text, message):
    with pytest.raises(nm.InputError, match=rf"log\.csv.*{message}"):
        load(text)


def test_damaged_and_missing_files(load, tmp_path):
    for suffix in ("parquet", "xlsx", "jsonl"):
        with pytest.raises(nm.InputError, match=rf"log\.{suffix}"):
            load(CLEAN, f"log.{suffix}")
    with pytest.raises(nm.InputError, match="row 2: this is not JSON"):
        load('{"action": 1, "reward": 1}\n{"action": 1,}\n', "log.jsonl")
    with pytest.raises(nm.InputError, match=r"no such file. Did you mean 'log\.xlsx'"):
        nm.load(str(tmp_path / "logs.xlsx"))


def test_workbooks(load, tmp_path):
    frame, path = load(CLEAN).table(), tmp_path / "book.xlsx"

    def save(**sheets):
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet("About").write(0, 0, "A study")
            for title, cells in sheets.items():
                page = book.add_worksheet(title)
                page.write(1, 1, "Title")
                for row, values in enumerate([cells.columns, *cells.rows()], 3):
                    page.write_row(row, 1, values)

    save(one=frame)
    assert_clean(nm.load(path))
    save(
        one=frame.with_columns(reward=pl.Series([1, None, 2])), two=frame.with_columns(reward=1 / 3)
    )
    assert nm.load(path, sheet="two").rewards[0] == pytest.approx(1 / 3, abs=1e-15)
    with pytest.raises(nm.InputError, match="both 'one' and 'two'"):
        nm.load(path)
    with pytest.raises(nm.InputError, match="row 6, column 'reward'"):
        nm.load(path, sheet="one")


def test_a_large_file_is_read_again_unless_it_has_changed(load, monkeypatch):
    kept = load(CLEAN).table()
    monkeypatch.setattr(reading, "_MOST_KEPT_BYTES", 0)
    log = load(CLEAN, ignore="mood")
    assert log.table().equals(kept)
    load(CLEAN + "012,1,calm,1,wait,1\n")
    with pytest.raises(nm.InputError, match="has changed"):
        log.table()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_datasets(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    spaces = gymnasium.spaces
    episode = EpisodeBuffer(
        observations=(np.array([0, 1, 2]), np.array([5, 6, 5])),
        actions=np.array([1, 0]),
        rewards=[0.5, 2.0],
        terminations=[False, True],
        truncations=[False, False],
    )
    dataset = minari.create_dataset_from_buffers(
        "tiny-v0",
        [episode, episode],
        observation_space=spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2, start=5)]),
        action_space=spaces.Discrete(2),
    )
    for source in (dataset, "tiny-v0", tmp_path / "tiny-v0"):
        log = nm.load(source)
        assert (log.seen.tolist(), log.last_seen.tolist()) == ([[0, 0], [1, 1]] * 2, [[2, 0]] * 2)
        assert (log.rewards.tolist(), log.terminated.tolist()) == ([0.5, 2] * 2, [0, 1] * 2)


def test_polars_loads_only_for_a_log():
    code = "import sys, nonmarkov; nonmarkov.load('tiger'); sys.exit('polars' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
