"""What torch's tracer assumed about an input's size.

The tracer follows one path through a model, and notes each question about a size that it had to
answer, such as `count > 2048`, as a guard. The exporter leaves the axis free all the same.
"""

from collections.abc import Sequence
from typing import Any

import sympy
import torch

_LARGEST_SIZE = 2**26  # Of a cloud that edge3d takes.


class SizeGuards:
    """The guards on `sizes`, which are all one axis, such as each input's batch."""

    def __init__(self, sizes: Sequence[torch.SymInt]) -> None:
        shapes = sizes[0].node.shape_env
        self._symbols = {symbol for size in sizes for symbol in size.node._expr.free_symbols}
        self._traced = int(sizes[0].node.hint)
        others = {x: size for x, size in shapes.backed_var_to_val.items() if x not in self._symbols}
        guards = [guard.expr for guard in shapes.guards]
        guards += [check.expr for x in shapes.deferred_runtime_asserts.values() for check in x]
        for symbol in self._symbols:  # A plain bound is kept only as the symbol's range.
            bounds = shapes.var_to_range[symbol]
            low, high = int(bounds.lower), int(min(bounds.upper, _LARGEST_SIZE))
            guards += [sympy.Eq(symbol, low)] if low == high else [symbol >= low, symbol <= high]
        self._guards = {x.xreplace(others) for x in guards if x.free_symbols & self._symbols}

    def turning_points(self) -> list[int]:
        """For each guard, the nearest size either side of the traced one at which it fails."""
        sizes = set()
        for guard in self._guards:
            numbers = {abs(int(x)) for x in guard.atoms(sympy.Number) if x.is_finite}
            near = {x + step for x in {*numbers, self._traced} for step in (-1, 0, 1)}
            candidates = {*near, *(2**n for n in range(_LARGEST_SIZE.bit_length()))}
            failing = [x for x in candidates if 0 < x <= _LARGEST_SIZE and self._fails(guard, x)]
            sizes.add(max((x for x in failing if x < self._traced), default=0))
            sizes.add(min((x for x in failing if x > self._traced), default=0))
        return sorted(sizes - {0})

    def pins_the_size(self) -> bool:
        """As `float(count)` does, which makes the traced size a constant of the graph."""
        others = range(self._traced + 1, 2 * self._traced + 2, max(self._traced // 7, 1))
        return any(
            isinstance(guard, sympy.Eq)
            and all(self._fails(guard, x) for x in (*others, 2 * self._traced))
            for guard in self._guards
        )

    def _fails(self, guard: Any, size: int) -> bool:
        try:
            value = guard.xreplace(dict.fromkeys(self._symbols, sympy.Integer(size)))
        except ZeroDivisionError:
            return True
        return value is sympy.false or value is False
