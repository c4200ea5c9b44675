import csv
import random
import re

import numpy as np
import pytest

from nonmarkov.errors import InputError
from nonmarkov.sources.pomdp import expanding, read_pomdp
from nonmarkov.sources.pomdp.rules import Rules

HEADER = "discount: 0.9\nstates: left right\nactions: stay go\nobservations: dim lit\n"
VALID = HEADER + "T: * identity\nO: * uniform\n"  # Six lines.


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "case.pomdp"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_pomdp(path, **options)

    return read


class RandomFile:
    """Writes random entries of every form, and applies each to dense tables as it goes."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.sizes = dict(zip("aso", rng.integers(1, 5, 3).tolist(), strict=True))
        self.named = {kind: rng.random() < 0.5 for kind in "aso"}
        self.is_mdp, self.sign = rng.random() < 0.25, rng.choice([1, -1])
        self.axes = {"T": "ass", "R": "ass"} | ({} if self.is_mdp else {"O": "aso", "R": "asso"})
        self.tables = {
            table: np.zeros([self.sizes[kind] for kind in axes])
            for table, axes in self.axes.items()
        }
        self.start = self.distribution(self.sizes["s"])
        lines = ["discount: 0.5", f"values: {'reward' if self.sign > 0 else 'cost'}"]
        lines.append("start: " + self.spelled(self.start))
        for plural in ["actions", "states"] + ["observations"] * (not self.is_mdp):
            size = self.sizes[plural[0]]
            names = " ".join(f"n{index}" for index in range(size))
            lines.append(f"{plural}: {names if self.named[plural[0]] else size}")
        self.lines = list(rng.permutation(lines))
        for _ in range(rng.integers(25)):
            self.add_random_entry(rng.choice(list(self.axes)))
        for table in sorted(self.axes.keys() - {"R"}):
            self.complete_rows(table)
        spaces = [" ", "\n", "\t", " # T: a comment\r\n"]
        self.text = re.sub(" ", lambda _: spaces[rng.integers(4)], "\n".join(self.lines))

    def distribution(self, size):
        return self.rng.multinomial(4, np.full(size, 1 / size)) / 4

    def spelled(self, numbers):
        return " ".join(format(x, self.rng.choice(["f", ".17e"])) for x in np.ravel(numbers))

    def add(self, table, key, values, body=None):
        fields = [
            "*"
            if index is None
            else f"{'n' * (self.named[kind] and self.rng.random() < 0.7)}{index}"
            for kind, index in zip(self.axes[table], key, strict=False)
        ]
        colon = self.rng.choice([":", " : ", ": "])
        self.lines.append(f"{colon.join([table, *fields])} {body or self.spelled(values)}")
        self.tables[table][tuple(slice(None) if i is None else i for i in key)] = values

    def add_random_entry(self, table):
        rng, shape = self.rng, self.tables[table].shape
        given = len(shape) - rng.choice([0, 0, 0, 1, 2])
        key = [None if rng.random() < 0.4 else rng.integers(size) for size in shape[:given]]
        form = rng.integers(6)
        if table == "R":
            self.add(table, key, rng.integers(-2, 3, shape[given:]))
        elif given == 3:
            self.add(table, key, rng.choice([0, 0, 0.125, 0.25]))
        elif form == 0:
            self.add(table, key, 1 / shape[2], "uniform")
        elif form == 1 and table == "T":
            self.add(table, key, self.start, "reset")
        elif form == 2 and given == 1 and shape[1] == shape[2]:
            self.add(table, key, np.eye(shape[1]), "identity")
        else:
            self.add(table, key, rng.choice([0, 0.125, 0.25], shape[given:]))

    def complete_rows(self, table):
        """Changes as few cells as it can, so that the earlier entries still count."""
        for key in np.ndindex(self.tables[table].shape[:2]):
            row = self.tables[table][key]
            for column in self.rng.permutation(len(row)):
                if abs(row.sum() - 1) > 1e-12:
                    value = max(0, round(row[column] + 1 - row.sum(), 14))
                    self.add(table, [*key, column], value, repr(float(value)))


@pytest.mark.parametrize("seed", range(300))
def test_random_files_match_dense_tables(read, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(expanding, "_TERMS_AT_ONCE", 1)
    file = RandomFile(seed)
    model = read(file.text)
    moves, paid = file.tables["T"], file.sign * file.tables["R"]
    assert model.is_mdp == file.is_mdp
    if not file.is_mdp:
        shown = file.tables["O"]
        np.testing.assert_allclose(model.emissions.toarray().reshape(shown.shape), shown, atol=1e-9)
        paid = np.einsum("asno,ano->asn", paid, shown)
    moves, paid = moves.swapaxes(0, 1), paid.swapaxes(0, 1)
    np.testing.assert_allclose(model.transitions.toarray().reshape(moves.shape), moves, atol=1e-9)
    np.testing.assert_allclose(model.rewards, (moves * paid).sum(axis=2), atol=1e-9)
    np.testing.assert_allclose(model.start, file.start)
    ours = model.outcome_rewards
    if ours is None:
        ours = np.repeat(model.rewards, np.diff(model.offsets))
    np.testing.assert_allclose(ours, paid[moves > 0], atol=1e-9)


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [1, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: .333 .333 .333", [1, 1, 1]),
        ("start include: 0 b", [1, 1, 0]),
        ("start\nexclude : a", [0, 1, 1]),
    ],
)
def test_start(read, line, weights):
    model = read(f"discount: 0.9 states: a b c actions: 1 {line} T: 0 reset")
    assert model.start == pytest.approx(np.divide(weights, sum(weights)))
    assert model.transitions.toarray()[1] == pytest.approx(model.start)


def test_names_may_be_keywords_numbers_or_any_script(read):
    model = read(
        "\ufeffdiscount: 0.9 states: 1 2 actions: T R é T: * identity R: R : 1 : * 5 R: é:2:* 1"
    )
    assert model.rewards.tolist() == [[0, 5, 0], [0, 0, 1]]
    assert (model.name, model.hides_rewards) == ("case.pomdp", True)


def test_a_comment_may_have_any_encoding(read):
    assert read("# café\n".encode("latin-1") + VALID.encode()).n_states == 2


def test_gamma_replaces_the_discount(read):
    assert read(VALID, gamma=0.5).gamma == 0.5
    assert read(VALID.replace("discount: 0.9", ""), gamma=0).gamma == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID + "T: go : lefft : left 1", "line 7: unknown state 'lefft'. Did you mean 'left'"),
        (VALID + "T: 2 identity", "line 7: action 2 is out of range"),
        (VALID + "T: -1 identity", "line 7: unknown action '-1'"),
        (VALID + "R: * : * : * : * nan", "line 7: 'nan' is not a finite number"),
        (VALID + "R: * : * : * : * 1e999", "line 7: '1e999' is not a finite"),
        (VALID + "T: go\n1 0\n0,5 0,5", "line 9: '0,5' is not a finite number"),
        (VALID + "T: go\n1 0\n1.5\n-0.5", "line 10: T for action go, state right: -0.5 is not"),
        (VALID + "T: go\n1 0\n0.5 0.4", "line 9: T for action go, state right: .* sum to 0.9"),
        (VALID + "O: go\n1 0\n0 0", "line 9: O for action go, next state right: no prob"),
        (VALID + "T: go : left : right 1", "line 7: T for action go, state left: .* sum to 2"),
        (VALID + "T: go : left 1e308 1e308", "line 7: .* sum to inf"),
        (HEADER + "T: stay identity", r"line 5 \(the end\): T for action go, state left: no prob"),
        (VALID + "T: go\n1 0 0", "line 7: too few numbers: 'T: go' needs 4, not 3"),
        (VALID + "T: go : left 1 0 0", "line 7: too many numbers"),
        (VALID + "T: go : left : left\nO: * uniform", "line 7: too few numbers"),
        (VALID + "T: go : left : left : dim 1", "line 7: 'T:' takes at most"),
        (VALID + "R: go 1", "line 7: 'R:' needs at least"),
        (VALID + "R: go : left uniform", "line 7: 'uniform' has no meaning"),
        (VALID + "OO: go : left : left : dim 1", "line 7: 'OO:'"),
        (VALID + "states: 3", "line 7: 'states:' must come before"),
        (VALID + "discount: 0.5", "line 7: 'discount:' is given twice"),
        (VALID + "values: money", "line 7: .* reward or cost"),
        (VALID + "start: 0.5 0.4", "line 7: start: .* sum to 0.9"),
        (VALID + "start: 0.5 0.4 0.1", "line 7: start needs 2 probabilities"),
        (VALID + "start exclude: left right", "line 7: .* no state"),
        (VALID.replace("0.9", "1.1"), "line 1: the discount must be a number from 0 to 1"),
        (VALID.replace("discount", "Discount"), "line 1: .* Did you mean 'discount'"),
        (VALID.replace("discount: 0.9", ""), "no 'discount:'.*--gamma"),
        (VALID.replace("0.9", "1") + "R: * : * : * : * 1", "--gamma"),
        (VALID.replace("right", "left"), "line 2: two states are named 'left'"),
        (VALID.replace("left right", "0"), "line 2: the number of states must be at least 1"),
        (VALID.replace("observations: dim lit", ""), "line 6: .* needs 'observations:'"),
        (VALID.replace("dim lit", "3") + "O: * identity", "line 7: 'identity' needs as many"),
        (VALID.replace("left right", "1000000000"), "line 2: .* at most 10,000,000"),
        ("states: 100000 actions: 100000", "line 1: states times actions .* limit"),
        (VALID.replace("left right", "100000") + "T: go uniform", "line 7: .* limit"),
        (VALID.replace("left right", "100000") + "T: go reset", "line 7: .* limit"),
        ("", "line 1: 'states:' is missing"),
        (VALID.encode("utf-16"), "line 1: this is not UTF-8 text"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_errors_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"case\.pomdp.*{message}"):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.pomdp: No such file"):
        read_pomdp(tmp_path / "absent.pomdp")


def test_wildcards_leave_a_large_model_sparse(read):
    size = 100_000
    lines = [f"discount: 0.9 states: {size} actions: 2 observations: {size}"]
    lines += [f"T: * : * : {state} 0.5" for state in range(0, size, 10)]
    lines += ["T: * uniform", "T: * : * : * 0.0", *["T: * identity"] * 1000, "O: * identity"]
    lines += [f"T: 0 : * : {state} 0" for state in range(0, size, 10)]
    lines += ["T: 0 identity", "R: * : * : * : * -1", "R: * : * : * : 7 3"]
    lines += [f"R: 1 : * : {state} : * 2" for state in range(0, size, 10)]
    model = read("\n".join(lines))
    assert len(model.successors) == model.emissions.nnz == 2 * size
    assert model.rewards[[0, 1, 7]].tolist() == [[-1, 2], [-1, -1], [3, 3]]


def test_keys_of_huge_tables_do_not_collide():
    rules = Rules((2**22,) * 4)
    rules.add([1, 5, 5, 5], 1.0, 0)
    cells = [np.array(axis) for axis in ([1, 2], [5, 5], [5, 5], [5, 5])]
    assert rules.winners(np.array([1]), cells).tolist() == [1, 0]


def test_mutated_files_load_or_are_refused(read):
    rng = random.Random(0)
    odd = [":", "*", "-1", "nan", "1e308", "9" * 5000, "T:", "start", "²", "\0", "reset", "#", ""]
    loaded = 0
    for seed in range(100):
        original = re.split(r"(\s+|:)", RandomFile(seed).text)
        for _ in range(15):
            words = list(original)
            for _ in range(rng.randint(1, 2)):
                words[rng.randrange(len(words))] = rng.choice(rng.choice([odd, original]))
            try:
                model = read("".join(words))
            except InputError:
                continue
            loaded += 1
            assert np.isfinite(model.rewards).all()
            assert np.allclose(np.add.reduceat(model.probabilities, model.offsets[:-1]), 1)
    assert 0 < loaded < 1500


def test_corpus(corpus):
    with (corpus / "pomdp" / "reference.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    refusals = {"floatreset.v0.pomdp": "OO:", "ejs4.POMDP": "--gamma", "concert.pomdp": "--gamma"}
    for row in rows:
        path = corpus / "pomdp" / row["file"]
        if cause := refusals.get(row["file"]):
            with pytest.raises(InputError, match=cause):
                read_pomdp(path)
            if cause != "--gamma":
                continue
        model = read_pomdp(path, gamma=0.9 if row["discount"] in ("-", "1", "1.0") else None)
        assert (model.n_states, model.n_actions) == (int(row["states"]), int(row["actions"]))
        assert ("-" if model.is_mdp else str(model.n_observations)) == row["observations"]
        if row["lower"] != "-" and model.gamma <= 0.999:
            blind, informed = simple_bounds(model)
            slack = 1e-4 * max(1, abs(informed))
            assert blind <= float(row["upper"]) + slack, row["file"]
            assert informed >= float(row["lower"]) - slack, row["file"]


def simple_bounds(model):
    """The value of the best constant action, and of seeing the state after the first step."""
    constant, best = np.zeros((2, *model.rewards.shape))
    by_action = [model.transitions[action :: model.n_actions] for action in range(model.n_actions)]
    for _ in range(int(16 / (1 - model.gamma))):
        onward = np.transpose([moves @ q for moves, q in zip(by_action, constant.T, strict=True)])
        constant = model.rewards + model.gamma * onward
        best = model.rewards + model.gamma * (model.transitions @ best.max(1)).reshape(best.shape)
    return (model.start @ constant).max(), (model.start @ best).max()
