"""Weighted least squares for five unknowns, without the overhead of calling LAPACK for each frame."""

from eyestream.compiled import Array, compiled

UNKNOWNS = 5


@compiled
def add_observation(
    equations: Array, terms: tuple[float, float, float, float, float], value: float, weight: float
) -> None:
    """Add `terms` . unknowns = `value` to the (5, 6) normal equations."""
    for row in range(UNKNOWNS):
        equations[row, UNKNOWNS] += weight * terms[row] * value
        for column in range(UNKNOWNS):
            equations[row, column] += weight * terms[row] * terms[column]


@compiled
def solve(equations: Array, count: int, unknowns: Array) -> int:
    """Solve for the first `count` unknowns, or for as many as the observations settle, and return how many.

    The rest are 0. `equations` is used up.
    """
    for pivot in range(count):
        if not equations[pivot, pivot] > 1e-7 * equations[0, 0]:
            count = pivot
            break
        for row in range(pivot + 1, count):
            factor = equations[row, pivot] / equations[pivot, pivot]
            for column in range(pivot, UNKNOWNS + 1):
                equations[row, column] -= factor * equations[pivot, column]
    unknowns[:] = 0.0
    for row in range(count - 1, -1, -1):
        known = 0.0
        for column in range(UNKNOWNS):
            known += equations[row, column] * unknowns[column]
        unknowns[row] = (equations[row, UNKNOWNS] - known) / equations[row, row]
    return count
