"""Runs passes in turn, and keeps a record of what each did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import onnx_ir as ir

from edge3d.compiler.editor import Editor, Remark, tidy
from edge3d.compiler.target import Target
from edge3d.errors import explained
from edge3d.files import write_bytes
from edge3d.graph.nodes import serialize

Pass = Callable[[Editor], None]


@dataclass(frozen=True)
class PassReport:
    name: str
    nodes_before: int
    nodes_after: int
    remarks: list[Remark]


@dataclass
class Pipeline:
    model: ir.Model
    target: Target
    debug_folder: Path | None = None  # Where to save the graph after each pass.
    reports: list[PassReport] = field(default_factory=list)
    _idle: set[Pass] = field(default_factory=set)  # Passes with nothing to do on this very graph.

    def run(self, *passes: Pass) -> None:
        for rewrite in passes:
            name, nodes_before = rewrite.__name__, len(self.model.graph)
            edit = Editor(self.model, self.target)
            with explained(f"the {name} pass failed", _OUR_FAULT):
                self._apply(rewrite, edit)
            self.reports.append(PassReport(name, nodes_before, len(self.model.graph), edit.remarks))
            if self.debug_folder:
                path = self.debug_folder / f"{len(self.reports):02}-{name}.onnx"
                write_bytes(path, serialize(self.model))

    def _apply(self, rewrite: Pass, edit: Editor) -> None:
        if rewrite in self._idle:
            return
        node_count = len(self.model.graph)
        rewrite(edit)
        has_changes = any(remark.is_change for remark in edit.remarks)
        if has_changes or len(self.model.graph) != node_count:
            tidy(self.model)
            self._idle.clear()
        if not has_changes:
            self._idle.add(rewrite)

    def declined_by(self, rewrite: Pass) -> dict[str, str]:
        """The reasons that a pass gave, by node."""
        reports = [report for report in self.reports if report.name == rewrite.__name__]
        return {x.node: x.text for report in reports for x in report.remarks if not x.is_change}


_OUR_FAULT = (
    "This is a fault in edge3d, not in the model. Please report it, with the output of "
    "`edge3d build --debug FOLDER`."
)
