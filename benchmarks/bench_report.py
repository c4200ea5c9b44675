"""How long a page takes, and how large it is."""

import tempfile
from pathlib import Path

import nonmarkov as nm
from benchmarks.measuring import cpu_seconds, print_table, require

_CASES = (
    ("solve tiger", lambda: nm.solve("tiger"), "19.3714"),
    ("learn, 9,000 states", lambda: nm.learn("random-mdp:9000", steps=10**6), "Predicted limit"),
    ("learn, 10^5 states", lambda: nm.learn("random-mdp:100000", steps=10**6), "100,000 states"),
    ("learn, 2^30 actions", lambda: nm.learn("sysadmin:30", steps=5000), "1,073,741,824 actions"),
)


def _row(name, make, phrase):
    result = make()
    with tempfile.TemporaryDirectory() as folder:
        seconds, path = cpu_seconds(lambda: result.report(Path(folder, "report.html")))
        require(phrase in path.read_text(encoding="utf-8"), f"the page of {name} lacks {phrase}")
        return name, seconds, path.stat().st_size / 1000


def run():
    print_table("Pages", ["Result", "CPU seconds", "kB"], (_row(*case) for case in _CASES))
