"""The steps of the fused block kernel (plugins/ops/packed_block)."""

import enum

MAX_STEPS = 16


class StepKind(enum.IntEnum):
    """What a step does to a value x, with its channel's operand c."""

    MULTIPLY = 0
    DIVIDE = 1
    ADD = 2
    SLOPE = 3  # x * c where x < 0.
    AT_LEAST = 4
    AT_MOST = 5
    SHORTCUT = 6  # Adds the shortcut, which is c in its empty cells.
    SIGN = 7  # Keeps x, and sets the bit where x * direction >= c.
    SECOND_SIGN = 8  # The same for -x, in bits of their own. Both are set where a sign is 0.
