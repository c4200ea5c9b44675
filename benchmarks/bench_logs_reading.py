"""Loading a log, against Polars reading the same file; and recording one."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import nonmarkov as nm
from benchmarks.measuring import cpu_seconds, print_table, require

READERS = {".csv": pl.read_csv, ".parquet": pl.read_parquet}
PEAK = (
    "import sys, nonmarkov; nonmarkov.load(sys.argv[1]); "
    "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def sample(rows, kind):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "episode": np.arange(rows) // 50,
            "step": np.arange(rows) % 50,
            "stage": rng.integers(12, size=rows),
            "action": rng.integers(4, size=rows),
            "reward": rng.normal(size=rows).round(4),
            "terminated": np.arange(rows) % 50 == 49,
        }
    )
    truth = frame["action"].to_numpy(), frame["reward"].to_numpy()
    if kind == "text labels":
        frame = frame.with_columns(pl.format("a{}", "action").alias("action"))
        frame = frame.with_columns(pl.format("s{}", "stage").alias("stage"))
    return frame[rng.permutation(rows)] if kind == "shuffled" else frame, truth


def peak_gigabytes(path):
    if sys.platform != "linux":
        return "not measured"
    done = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True)
    return int(done.stdout) / 2**20


def loading(folder, suffix, rows, kind):
    frame, (actions, rewards) = sample(rows, kind)
    path = folder / f"log{suffix}"
    frame.write_csv(path) if suffix == ".csv" else frame.write_parquet(path)
    del frame
    alone, _ = cpu_seconds(lambda: READERS[suffix](path).height)
    ours, log = cpu_seconds(lambda: nm.load(path), repeats=2)
    require((log.taken[:, 0] == actions).all(), "the actions differ")
    require((log.rewards == rewards).all() and log.n_episodes == rows // 50, "the steps differ")
    return suffix[1:], f"{rows:,}", kind, alone, ours, ours / alone, peak_gigabytes(path)


def recording(source, steps):
    process = nm.load(source)
    seconds, frame = cpu_seconds(lambda: nm.record(process, steps=steps), repeats=2)
    require(len(frame) == steps, "another number of rows")
    return source, f"{steps / seconds:,.0f}"


def run():
    cases = [
        (".parquet", 10**6, "numbers"),
        (".parquet", 10**7, "numbers"),
        (".parquet", 10**7, "text labels"),
        (".parquet", 10**7, "shuffled"),
        (".csv", 10**6, "numbers"),
        (".csv", 10**6, "text labels"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Loading a log (CPU seconds)",
            ["Format", "Rows", "Cells", "Polars", "nonmarkov", "Ratio", "Peak GB"],
            (loading(Path(folder), *case) for case in cases),
        )
    print_table(
        "Recording",
        ["Source", "Steps a second"],
        (recording(*case) for case in [("tiger", 2 * 10**6), ("CartPole-v1", 20_000)]),
    )
