"""Action values as a sum of terms, each a weight times a product of a few atoms.

An atom is a ramp, a tent or an arch over one variable, or one of its bits. The variables are, in
this order: the action's fields, the state's number, the state's own fields, and loads. A load is
a weighted sum of the action's fields, such as the use of a shared capacity.

Some terms may lie behind a gate. Their sum is then the log-odds of winning the gate's stake, and
adds the stake times that chance to the value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with

VARIABLE, FORM, CENTRE, WIDTH, SHIFT, ATOM = range(6)
RAMP, TENT, ARCH, BIT = range(4)
ONE = (0.0, TENT, 0.0, 1e300, 0.0)
"""Atom 0, a tent so wide that it is 1 everywhere. It fills up a term of fewer atoms."""
ORDER = 4
"""The most atoms in a term."""

Singles = NDArray[np.float32]
_CHUNK = 1024


@inlined
def atom_value(form: float, distance: float, shift: float) -> float:
    """`distance` is from the centre, in widths."""
    if form == BIT:
        return 1.0 if distance / 2 - np.floor(distance / 2) > 0.5 else -1.0
    distance = min(max(distance, -1.0), 1.0)
    fall = abs(distance) if form == TENT else distance * distance
    return (distance if form == RAMP else 1.0 - fall) - shift


class Rows(NamedTuple):
    """Pairs of a state and an action."""

    ranks: Ints  # [field, row]; there may be spare columns
    states: Ints  # [row]
    contexts: Floats  # [the state's number and then each of its fields, state]


@dataclass(frozen=True, eq=False)
class Terms:
    atoms: Floats  # [atom, ATOM]
    products: Ints  # [term, ORDER]
    weights: Floats
    loads: Floats  # [load, field]
    gates: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Each term's gate, counted from 1, or 0 for none. Empty if there are no gates."""
    stakes: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def every_gate(self) -> Ints:
        return self.gates if len(self.stakes) else np.zeros(len(self.weights), dtype=np.int64)

    def values(self, rows: Rows) -> Floats:
        values = np.zeros(len(rows.states))
        for gate in range(1 + len(self.stakes)):
            own, sums = self.every_gate == gate, np.zeros(len(values))
            products, weights = self.products[own], self.weights[own]
            for part, basis in bases(rows, self.atoms, self.loads, products):
                _combine(basis, products, weights, sums[part])
            values += self.stakes[gate - 1] * expit(sums) if gate else sums
        return values

    def correlations(self, rows: Rows, targets: Floats) -> Floats:
        """For each term, its product with the targets, summed over the rows."""
        sums = np.zeros(len(self.products))
        for part, basis in bases(rows, self.atoms, self.loads, self.products):
            _correlate(basis, self.products, targets[part], sums)
        return sums


def sum_of(parts: Sequence[Terms], first_load: int, scale: float = 1.0) -> Terms:
    """The scaled sum, with only the atoms that it uses, each once."""
    atoms, products = [np.array([ONE])], []
    loads: list[Floats] = []
    gates: list[Ints] = []
    stakes: list[float] = []
    for part in parts:
        own = part.atoms.copy()
        own[own[:, VARIABLE] >= first_load, VARIABLE] += sum(map(len, loads))
        used, places = np.unique(part.products, return_inverse=True)
        products.append(places.reshape(-1, ORDER) + sum(map(len, atoms)))
        atoms.append(own[used])
        loads.append(part.loads)
        gates.append(np.where(part.every_gate, part.every_gate + len(stakes), 0))
        stakes.extend(scale * part.stakes)
    numbers: dict[tuple[float, ...], int] = {}
    merged = np.array([numbers.setdefault(tuple(a), len(numbers)) for a in np.vstack(atoms)])
    weights = np.concatenate([np.where(part.every_gate, 1, scale) * part.weights for part in parts])
    return Terms(
        np.array(list(numbers)),
        merged[np.vstack(products)],
        weights,
        np.vstack(loads),
        np.concatenate(gates),
        np.array(stakes),
    )


def bases(
    rows: Rows, atoms: Floats, loads: Floats, wanted: Ints, first: int = 0
) -> Iterator[tuple[slice, Singles]]:
    """The values [atom, row] of the `wanted` atoms, a chunk of rows at a time, from `first`."""
    needed = np.unique(wanted)
    basis, variable = np.zeros((0, 0), dtype=np.float32), np.empty(_CHUNK)
    needed = needed[np.argsort(atoms[needed, VARIABLE], kind="stable")]
    for start in range(first, len(rows.states), _CHUNK):
        count = min(_CHUNK, len(rows.states) - start)
        if basis.shape[1] != count:
            basis = np.zeros((len(atoms), count), dtype=np.float32)
        _fill_basis(rows, atoms, loads, needed, start, variable[:count], basis)
        yield slice(start, start + count), basis


@kernel_with(_nrt=False)
def _fill_basis(
    rows: Rows, atoms: Floats, loads: Floats, needed: Ints, start: int, x: Floats, basis: Singles
) -> None:
    fields, contexts, held = len(rows.ranks), len(rows.contexts), -1
    for atom in needed:
        variable = int(atoms[atom, VARIABLE])
        if variable != held and variable < fields:
            ranks = rows.ranks[variable, start:]
            for row in range(len(x)):
                x[row] = ranks[row]
        elif variable != held and variable < fields + contexts:
            for row in range(len(x)):
                x[row] = rows.contexts[variable - fields, rows.states[start + row]]
        elif variable != held:
            for row in range(len(x)):
                x[row] = 0.0
            for own in range(fields):
                ranks, use = rows.ranks[own, start:], loads[variable - fields - contexts, own]
                for row in range(len(x)):
                    x[row] += use * ranks[row]
        held, out = variable, basis[atom]
        form, centre, shift = atoms[atom, FORM], atoms[atom, CENTRE], atoms[atom, SHIFT]
        slope = 1 / atoms[atom, WIDTH]
        for row in range(len(x)):
            out[row] = atom_value(form, (x[row] - centre) * slope, shift)


@inlined
def _factors(basis: Singles, product: Ints) -> tuple[Singles, Singles, Singles, Singles]:
    return basis[product[0]], basis[product[1]], basis[product[2]], basis[product[3]]


@kernel_with(_nrt=False)
def _combine(basis: Singles, products: Ints, weights: Floats, out: Floats) -> None:
    for term in range(len(products)):
        (a, b, c, d), weight = _factors(basis, products[term]), weights[term]
        for row in range(len(out)):
            out[row] += weight * (a[row] * b[row] * c[row] * d[row])


@kernel_with(_nrt=False, fastmath={"reassoc"})
def _correlate(basis: Singles, products: Ints, targets: Floats, sums: Floats) -> None:
    for term in range(len(products)):
        (a, b, c, d), total = _factors(basis, products[term]), 0.0
        for row in range(len(targets)):
            total += targets[row] * (a[row] * b[row] * c[row] * d[row])
        sums[term] += total


def expanded(basis: Singles, products: Ints) -> Singles:
    """The products' values, [term, row]."""
    out = np.empty((len(products), basis.shape[1]), dtype=np.float32)
    _expand(basis, products, out)
    return out


@kernel_with(_nrt=False)
def _expand(basis: Singles, products: Ints, out: Singles) -> None:
    for term in range(len(products)):
        (a, b, c, d), own = _factors(basis, products[term]), out[term]
        for row in range(len(own)):
            own[row] = a[row] * b[row] * c[row] * d[row]
