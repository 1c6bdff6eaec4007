"""The cheapest mix of known fillings, when bins may be bought in fractions. Its duals say what each item is worth."""

from dataclasses import dataclass

import highspy
import numpy as np

from domain.scheduling.packing.patterns import Filler, Fillings, Floats, Ints

# Of the cheapest price: enough to prefer fewer bins, and too little to outweigh a real difference.
_PER_BIN = 1e-3
# Silent, since `tenon plan` owns standard output. Primal simplex (4) starts from the last mix when fillings are added.
_SOLVER_OPTIONS: dict[str, bool | int | str] = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "simplex_strategy": 4,
}


@dataclass(frozen=True)
class Remainder:
    """What is still to place, and what may still be spent on it."""

    left: Ints
    limits: Floats
    most_bins: int
    wanted_bins: int


@dataclass(frozen=True)
class Mix:
    # What the solver minimises: the price, scaled, with the penalties for its ways out.
    cost: float
    price: float
    left_out: float
    # How many of each filling.
    amounts: Floats
    worth: Floats
    # Each bin's price with what it takes of the scarce limits.
    rent: Floats


class Relaxation:
    def __init__(self, filler: Filler, remainder: Remainder) -> None:
        self._filler = filler
        self._items = np.flatnonzero(remainder.left)
        self._seen: set[bytes] = set()
        self.fillings = Fillings(np.zeros(0, dtype=np.int64), np.zeros((0, len(remainder.left)), dtype=np.int64))
        self.cost = bin_costs(filler)
        # Limits come in bytes as well as in nodes, and the solver wants its numbers of one size.
        scale = np.maximum(filler.usage.max(axis=0), 1)
        self._usage = np.hstack([filler.usage / scale, np.ones((len(self.cost), 2))])
        limits = [*remainder.limits / scale, remainder.most_bins, remainder.wanted_bins]

        self._solver = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in _SOLVER_OPTIONS.items():
            self._solver.setOptionValue(option, value)
        items, nothing = len(self._items), np.zeros(0, dtype=np.int32)
        lower = np.concatenate([remainder.left[self._items], np.full(len(limits), -np.inf)])
        upper = np.concatenate([np.full(items, np.inf), limits])
        self._solver.addRows(len(lower), lower, upper, 0, nothing, nothing, np.zeros(0))
        # Two ways out keep every mix possible: passing the wanted number of bins, and leaving an item out.
        ways_out = np.zeros((items + 1, len(lower)))
        ways_out[np.arange(items), np.arange(items)] = 1
        ways_out[items, -1] = -1
        dearest = self.cost.max()
        self._add_columns(np.append(np.full(items, 8 * dearest), 2 * dearest), ways_out)

    def add(self, fillings: Fillings) -> int:
        """Adds those that are new, and says how many were."""
        fresh = []
        for row, (at, counts) in enumerate(zip(fillings.bins, fillings.counts[:, self._items], strict=True)):
            key = at.tobytes() + counts.tobytes()
            if key not in self._seen and counts.any():
                self._seen.add(key)
                fresh.append(row)
        new = fillings[np.array(fresh, dtype=np.int64)]
        self._add_columns(self.cost[new.bins], np.hstack([new.counts[:, self._items], self._usage[new.bins]]))
        self.fillings += new
        return len(new)

    def solve(self) -> Mix:
        self._solver.run()
        info, solution, items = self._solver.getInfo(), self._solver.getSolution(), len(self._items)
        self._filler.work += (max(0, info.simplex_iteration_count) + 10) * (len(self.fillings) + 10 * items)
        duals, worth = np.array(solution.row_dual), np.zeros(self.fillings.counts.shape[1])
        worth[self._items] = np.maximum(duals[:items], 0)
        rent = self.cost - self._usage @ np.minimum(duals[items:], 0)
        values = np.array(solution.col_value)
        amounts = values[items + 1 :]
        price = amounts @ self._filler.price[self.fillings.bins]
        return Mix(info.objective_function_value, float(price), float(values[:items].sum()), amounts, worth, rent)

    def _add_columns(self, costs: Floats, matrix: Floats) -> None:
        columns, rows = np.nonzero(matrix)
        starts = np.searchsorted(columns, np.arange(len(costs))).astype(np.int32)
        bounds = np.zeros(len(costs)), np.full(len(costs), np.inf)
        self._solver.addCols(
            len(costs), costs, *bounds, len(rows), starts, rows.astype(np.int32), matrix[columns, rows]
        )


def bin_costs(filler: Filler) -> Floats:
    """Prices in units of the cheapest bin that is not free."""
    paid = filler.price[filler.price > 0]
    unit = max(paid.min(), paid.max() / 1e4) if len(paid) else 1.0
    return np.asarray(filler.price / unit + _PER_BIN)
