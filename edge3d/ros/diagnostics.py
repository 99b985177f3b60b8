"""What the node says of itself on /diagnostics."""

import statistics
import threading

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue


class Tally:
    """Counts are since the start, and times since the last status. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = dict.fromkeys(("received", "answered", "dropped", "refused"), 0)
        self._reported = dict(self._counts)
        self._seconds: list[tuple[float, float]] = []
        self._last_refusal = ""

    def count_arrival(self, *, replaces_another: bool) -> None:
        with self._lock:
            self._counts["received"] += 1
            self._counts["dropped"] += replaces_another

    def count_refusal(self, reason: str) -> None:
        with self._lock:
            self._counts["refused"] += 1
            self._last_refusal = reason

    def count_answer(self, latency: float, computing: float) -> None:
        with self._lock:
            self._counts["answered"] += 1
            self._seconds.append((latency, computing))

    def status(self, node_name: str, topic: str) -> DiagnosticStatus:
        with self._lock:
            counts, seconds, self._seconds = dict(self._counts), self._seconds, []
        recent = {name: count - self._reported[name] for name, count in counts.items()}
        self._reported = counts
        level, text = DiagnosticStatus.WARN, f"no frames on {topic}"
        if recent["refused"]:
            level = DiagnosticStatus.WARN if recent["answered"] else DiagnosticStatus.ERROR
            text = f"skipping frames: {self._last_refusal}"
        elif recent["dropped"]:
            text = "frames arrive faster than the engine runs"
        elif recent["received"] or recent["answered"]:
            level, text = DiagnosticStatus.OK, "running"
        values = {f"frames {name}": str(count) for name, count in counts.items()}
        if seconds:
            latencies, computing = zip(*seconds, strict=True)
            times = {
                "median latency": statistics.median(latencies),
                "worst latency": max(latencies),
                "median engine time": statistics.median(computing),
            }
            values |= {f"{name} (ms)": f"{1e3 * value:.3f}" for name, value in times.items()}
        pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
        name = f"{node_name}: {topic}"
        return DiagnosticStatus(level=level, name=name, message=text, values=pairs)
