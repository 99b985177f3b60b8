"""Figures beside their peers and targets, as Markdown."""

from collections.abc import Callable
from dataclasses import dataclass, field

from edge3d.terminal import format_seconds

Show = Callable[[float], str]

HEADER = (
    "| Case | edge3d | Of the limit | Peer | Peer's | Ratio | Target |\n"
    "|---|--:|--:|---|--:|--:|---|"
)

# Twice the best peer, unless that is already this quick or this close to the machine's limit.
_QUICK_SECONDS = 100e-6
_CLOSE_SHARE = 0.5


def note(case: str, peer: str, text: str) -> None:
    """A row with no target."""
    print(f"| {case} | | | {peer} | {text} | | |", flush=True)


def last_line(failure: BaseException) -> str:
    return (str(failure).strip() or repr(failure)).splitlines()[-1][:120].replace("|", "/")


@dataclass(frozen=True)
class Miss:
    gap: float  # How many times better the figure would have to be.
    row: str


@dataclass
class Report:
    misses: list[Miss] = field(default_factory=list)
    targets: int = 0

    def compare(
        self,
        case: str,
        ours: float,
        peer: tuple[str, float],
        target: float | None = None,
        *,
        floor: float | None = None,
        peer_floor: float | None = None,
        show: Show = format_seconds,
    ) -> None:
        """Adds a figure of which less is better.

        Args:
            target: the least ratio of the peer's figure to ours, if not the usual one.
            floor: the seconds that our arithmetic would take at the machine's limit.
            peer_floor: the same for the peer's.
        """
        name, theirs = peer
        if target is None:
            is_spent = theirs < _QUICK_SECONDS or (peer_floor or 0) > _CLOSE_SHARE * theirs
            target = 1 / 1.1 if is_spent else 2
        share = f"{floor / ours:.0%}" if floor else ""
        name += f", at {peer_floor / theirs:.0%} of the limit" if peer_floor else ""
        cells = [case, show(ours), share, name, show(theirs), f"{theirs / ours:.2f}x"]
        self._add(cells, f"{target:.2g}x", target * ours / theirs)

    def limit(self, case: str, value: float, most: float, show: Show = format_seconds) -> None:
        self._add([case, show(value), "", "", "", ""], f"at most {show(most)}", value / most)

    def none_of(self, case: str, found: list[str]) -> None:
        self._add([case, "; ".join(found) or "none", "", "", "", ""], "none", 1 + len(found))

    def efficiency(self, case: str, seconds: float, floor: float, least: float) -> None:
        cells = [case, format_seconds(seconds), f"{floor / seconds:.0%}", "", "", ""]
        self._add(cells, f"{least:.0%}", least * seconds / floor)

    def _add(self, cells: list[str], target: str, gap: float) -> None:
        row = f"| {' | '.join(cells)} | {target}: {'**missed**' if gap > 1 else 'met'} |"
        print(row, flush=True)
        self.targets += 1
        if gap > 1:
            self.misses.append(Miss(gap, row))

    def extend(self, other: "Report") -> None:
        self.misses += other.misses
        self.targets += other.targets

    def conclude(self) -> int:
        """Prints what was missed, worst first, and returns the exit status."""
        print(f"\n## {self.targets - len(self.misses)} of {self.targets} targets met\n")
        if self.misses:
            worst_first = sorted(self.misses, key=lambda miss: -miss.gap)
            print(HEADER, *(miss.row for miss in worst_first), sep="\n")
        return int(bool(self.misses))
