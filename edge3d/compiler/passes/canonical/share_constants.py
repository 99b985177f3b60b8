"""Stores equal constants once. Passes give each use of a shared layer weights of its own."""

import sys

from onnx_ir.passes import common

from edge3d.compiler.editor import Editor


def share_constants(edit: Editor) -> None:
    before = len(edit.graph.initializers)
    common.DeduplicateInitializersPass(size_limit=sys.maxsize)(edit.model)
    if dropped := before - len(edit.graph.initializers):
        edit.changed(None, f"{dropped} constants were copies of others")
