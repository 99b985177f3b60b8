"""The programs of the RowArithmetic kernel. See plugins/ops/row_arithmetic/row_arithmetic.h."""

import enum

MOST_STEPS = 256
MOST_TENSORS = 10  # Inputs, or outputs.

Kind = enum.IntEnum(
    "Kind",
    "LOAD STORE CONSTANT ABS NEGATE FLOOR SQRT EXP LOG SIN COS ATAN SIGMOID "
    "ADD SUBTRACT MULTIPLY DIVIDE LESS SELECT",
    start=0,
)
