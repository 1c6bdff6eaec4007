"""Solves small integer programs with HiGHS, within a bound on work and not on time."""

import highspy
import numpy as np

from domain.scheduling.packing.patterns import Floats, Ints

# Silent, as `tenon plan` owns stdout. The solver's own heuristics take longer than its search of so few variables.
_SOLVER_OPTIONS: dict[str, bool | int | float | str] = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "mip_max_nodes": 200,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


def minimize(costs: Floats, rows: Floats, upper: Floats, most: Floats, *, gap: float) -> Ints:
    """Returns whole amounts, each at most `most`, for which `rows @ amounts <= upper`. All zero if none are found.

    The search ends once no amounts can cost less by more than the share `gap`.
    """
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in {**_SOLVER_OPTIONS, "mip_rel_gap": gap}.items():
        solver.setOptionValue(option, value)
    count, columns = len(costs), np.arange(len(costs), dtype=np.int32)
    solver.addVars(count, np.zeros(count), most)
    solver.changeColsCost(count, columns, costs)
    solver.changeColsIntegrality(count, columns, np.ones(count, dtype=np.uint8))
    # Rows come in bytes as well as in nodes, and the solver wants its numbers of one size.
    for row, limit, scale in zip(rows, upper, np.maximum(np.abs(rows).max(axis=1), 1), strict=True):
        solver.addRow(-np.inf, limit / scale, count, columns, row / scale)
    solver.run()
    solution = solver.getSolution()
    return np.rint(solution.col_value if solution.value_valid else np.zeros(count)).astype(np.int64)
