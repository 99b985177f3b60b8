"""ROS 1 bags, ROS 2 bags and MCAP files, a message at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge3d.errors import Error, import_extra
from edge3d.io.folders import files_in
from edge3d.io.geometry import Geometry
from edge3d.io.messages import Message, decode, holds_cloud

SUFFIXES = (".bag", ".db3", ".mcap")


def read(path: Path, topic: str | None) -> Geometry:
    """The first cloud that has a point."""
    bag = Bag(path, topic)
    for message in bag.messages():
        if (geometry := decode(message).geometry()) and geometry.has_finite_vertex():
            return geometry
    raise ValueError(f"it has no points on {bag.topic}")


def is_bag(path: Path) -> bool:
    """A folder of bags is one recording that was split, or that stopped before it was described."""
    if not path.is_dir():
        return path.suffix.lower() in SUFFIXES
    return (path / "metadata.yaml").is_file() or bool(files_in(path, SUFFIXES))


class Bag:
    """One topic of clouds."""

    def __init__(self, path: Path, topic: str | None) -> None:
        self._parts = [
            _Mcap(x) if x.suffix.lower() == ".mcap" and x.is_file() else _Rosbag(x)
            for x in _parts_of(path)
        ]
        counts: Counter[str] = Counter()
        for part in self._parts:
            counts.update(part.counts)
        if not counts and (faults := [part.fault for part in self._parts if part.fault]):
            raise faults[0]
        self.topic = _choose(path, sorted(counts), topic)
        self.count = counts[self.topic]

    def messages(self) -> Iterator[Message]:
        for part in self._parts:
            if self.topic in part.counts or part.fault:
                yield from part.messages(self.topic)


def _parts_of(path: Path) -> list[Path]:
    """A folder's files are read one by one, so that damage to a late one loses no early one."""
    if not path.is_dir():
        return [path]
    files, metadata = files_in(path, SUFFIXES), path / "metadata.yaml"
    described = metadata.read_text(errors="replace") if metadata.is_file() else ""
    is_compressed = re.search(r"compression_mode: *\W?(file|message)", described, re.IGNORECASE)
    if is_compressed or not files:
        return [path]
    listed = {Path(x).name for x in re.findall(r"- ['\"]?(\S+\.(?:db3|mcap))\b", described)}
    if missing := sorted(listed - {file.name for file in files}):
        raise Error(f"{path} lacks its file {missing[0]}. Copy it again, or name the other files.")
    return files


def _choose(path: Path, found: Sequence[str], wanted: str | None) -> str:
    if not found:
        raise Error(f"{path} has no PointCloud2 or Livox topic. Record one.")
    if wanted in found or (wanted is None and len(found) == 1):
        return wanted or found[0]
    raise Error(f"{path} has clouds on {', '.join(found)}. Name one of them as the topic.")


class _Rosbag:
    def __init__(self, path: Path) -> None:
        self._is_ros1 = path.suffix.lower() == ".bag" and path.is_file()
        module = import_extra(f"rosbags.rosbag{1 if self._is_ros1 else 2}", "formats")
        self._open = lambda: module.Reader(path)
        self.counts: Counter[str] = Counter()
        self.fault: Exception | None = None  # `messages` meets it again, in its turn.
        try:
            with self._open() as bag:
                for connection in filter(lambda x: holds_cloud(x.msgtype), bag.connections):
                    self.counts[connection.topic] += connection.msgcount
        except Exception as fault:
            self.fault = fault

    def messages(self, topic: str) -> Iterator[Message]:
        with self._open() as bag:
            chosen = [x for x in bag.connections if x.topic == topic and holds_cloud(x.msgtype)]
            for connection, _, data in bag.messages(chosen):
                yield Message(data, connection.msgtype, self._is_ros1)


class _Mcap:
    """A recording that was cut off has no index, and is read from its start as far as it goes."""

    def __init__(self, path: Path) -> None:
        self._path, self._library = path, import_extra("mcap.reader", "formats")
        self.counts: Counter[str] = Counter()
        self.fault: Exception | None = None
        summary = None
        with suppress(Exception), path.open("rb") as file:
            summary = self._library.SeekingReader(file).get_summary()
        self._is_indexed = bool(summary and summary.chunk_indexes and summary.statistics)
        if summary and self._is_indexed:
            for key, channel in summary.channels.items():
                if _is_cloud(summary.schemas.get(channel.schema_id)):
                    count = summary.statistics.channel_message_counts.get(key, 0)
                    self.counts[channel.topic] += count
            return
        try:
            self.counts.update(channel.topic for _, channel, _ in self._clouds(None))
        except Exception as fault:
            self.fault = fault

    def messages(self, topic: str) -> Iterator[Message]:
        for schema, channel, message in self._clouds([topic]):
            yield Message(message.data, schema.name, channel.message_encoding == "ros1")

    def _clouds(self, topics: list[str] | None) -> Iterator[tuple[Any, Any, Any]]:
        kind = self._library.SeekingReader if self._is_indexed else self._library.NonSeekingReader
        with self._path.open("rb") as file:
            # Without an index, sorting by time would hold the whole file.
            found = kind(file, validate_crcs=True).iter_messages(
                topics, log_time_order=self._is_indexed
            )
            try:
                yield from (x for x in found if _is_cloud(x[0]))
            except Exception:
                if self._is_indexed:
                    raise
                raise ValueError(f"{self._path.name} is cut short or damaged") from None


def _is_cloud(schema: Any) -> bool:
    return schema is not None and holds_cloud(schema.name)
