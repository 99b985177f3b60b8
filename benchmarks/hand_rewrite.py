"""A point network at its best in standard operators alone, as an expert would write it by hand.

It gets all of edge3d's graph rewrites: batch norm folded, each first layer applied per
point, a second FPS as a slice. Only the kernels are missing. In their place are these lean bodies,
which use matrix products and make no allowance for absent points.
"""

from pathlib import Path

import onnx
import onnx_ir as ir

from edge3d.compiler.lowering import lower_baseline
from edge3d.compiler.model_file import ModelFile
from edge3d.compiler.target import PORTABLE
from edge3d.graph.nodes import serialize
from edge3d.ops.body_parts import constants

_CLOSENESS = f"""
    {constants(half=0.5, one=[1], two=[2], origin=[0])}
    columns = Transpose <perm = [0, 2, 1]> (points)
    lengths = ReduceSumSquare (columns, one)
    half_lengths = Mul (lengths, half)
    products = MatMul (queries, columns)
    closeness = Sub (products, half_lengths)
    count = Constant <value_int: int = @k> ()
    counts = Unsqueeze (count, origin)
"""

_BODIES = [
    *(
        f"{name} <k> (points, queries) => (indices, "
        f"values) {{ {_CLOSENESS} values, indices = TopK (closeness, counts) }}"
        for name in ("NearestNeighbors", "NearestFeatures")
    ),
    f"""BallQuery <radius, k> (points, queries) => (indices) {{
        {_CLOSENESS}
        {constants(first=0, step=1, outside=1e9)}
        reach = Constant <value_float: float = @radius> ()
        squared_reach = Mul (reach, reach)
        own = ReduceSumSquare (queries, two)
        excess = Sub (own, squared_reach)
        level = Mul (excess, half)
        is_inside = GreaterOrEqual (closeness, level)
        sizes = Shape (points)
        size = Gather (sizes, step)
        whole_numbers = Range (first, size, step)
        numbers = Cast <to = 1> (whole_numbers)
        keys = Where (is_inside, numbers, outside)
        least, places = TopK <largest = 0> (keys, counts)
        is_real = Less (least, outside)
        firsts = Slice (places, origin, one, two)
        indices = Where (is_real, places, firsts)
    }}""",
    f"""FarthestPointSample <samples> (points) => (indices, sampled, distinct) {{
        {constants(far=1e10, first=[0], one=[1])}
        count = Constant <value_int: int = @samples> ()
        always = Constant <value = bool {{1}}> ()
        columns = Transpose <perm = [0, 2, 1]> (points)
        size = Shape <end = 2> (points)
        first_gaps = Expand (far, size)
        last_gaps, last, stacked = Loop (count, always, first_gaps, first) <
            body = take (int64 turn, bool going, float[1, N] gaps, int64[1] chosen)
                     => (bool still_going, float[1, N] next_gaps, int64[1] next, int64[1] taken) {{
                still_going = Identity (going)
                taken = Identity (chosen)
                point = Gather <axis = 2> (columns, chosen)
                offsets = Sub (columns, point)
                squared = ReduceSumSquare <keepdims = 0> (offsets, one)
                next_gaps = Min (gaps, squared)
                next = ArgMax <axis = 1, keepdims = 0> (next_gaps)
            }}
        >
        indices = Transpose (stacked)
        stacked_rows = Unsqueeze (stacked, first)
        sampled = GatherND <batch_dims = 1> (points, stacked_rows)
        distinct = Identity (sampled)
    }}""",
]


def hand_rewrite(path: Path) -> Path:
    """For a batch of one."""
    model = lower_baseline(ModelFile.open(path).proto, PORTABLE).model
    for body in _BODIES:
        proto = onnx.parser.parse_function(f'<domain: "edge3d", opset_import: ["": 18]> {body}')
        function = ir.serde.deserialize_function(proto)
        model.functions[function.identifier()] = function
    rewritten = path.with_suffix(".by-hand.onnx")
    rewritten.write_bytes(serialize(model))
    return rewritten
