"""The definitions of edge3d's operators in standard ones."""

import onnx
import onnx_ir as ir

from edge3d.ops.schema import DOMAIN, SCHEMAS


def functions_for(model: ir.Model) -> dict[ir.OperatorIdentifier, ir.Function]:
    """What `model.functions` needs for any ONNX runtime to run the model's edge3d nodes."""
    used = {node.op_type for node in model.graph.all_nodes() if node.domain == DOMAIN}
    header = f'<domain: "{DOMAIN}", opset_import: ["": {model.opset_imports[""]}]>'
    texts = (header + SCHEMAS[name].body for name in sorted(used))
    functions = map(ir.serde.deserialize_function, map(onnx.parser.parse_function, texts))
    return {function.identifier(): function for function in functions}
