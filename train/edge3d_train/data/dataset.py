"""A data set in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edge3d.errors import Error
from edge3d.tasks.detect.scene import Scene
from edge3d_train.data.splits import TEST, UNSPLIT

UNLABELLED = -1  # In `parts`.


@dataclass(frozen=True)
class Dataset:
    clouds: Sequence[np.ndarray]  # Each float32 [N, 3 + fields], z up.
    labels: np.ndarray  # Indices into class_names.
    class_names: list[str]
    splits: np.ndarray  # "train" or "test"; "fold0" and on in a cross-validated set; or all "".
    # Only for part segmentation: each point's part, and where each class's parts start.
    parts: Sequence[np.ndarray] | None = None
    part_offsets: np.ndarray | None = None
    scenes: Sequence[Scene] | None = None  # Only for detection, where `labels` are all zero.
    sources: np.ndarray | None = None  # Which of several joined data sets each cloud is from.
    part_words: list[str] | None = None  # Within its class. Without these, parts count from one.
    fields: Sequence[str] = ()

    @classmethod
    def of_scenes(cls, scenes: list[Scene], class_names: list[str], splits: list[str]) -> "Dataset":
        clouds, labels = [scene.points for scene in scenes], np.zeros(len(scenes), int)
        return cls(clouds, labels, class_names, np.array(splits, str), scenes=scenes)

    @classmethod
    def joined(cls, sets: Sequence["Dataset"]) -> "Dataset":
        first = sets[0]
        if any(x._kind() != first._kind() for x in sets):
            raise Error("these data sets differ in their classes or parts. Give sets that agree.")
        lists: dict[str, Any] = {
            name: [item for x in sets for item in x._lists()[name]] for name in first._lists()
        }
        return replace(
            first,
            labels=np.concatenate([x.labels for x in sets]),
            splits=np.concatenate([x.splits for x in sets]),
            sources=np.repeat(range(len(sets)), [len(x) for x in sets]),
            **lists,
        )

    def _lists(self) -> dict[str, Sequence[Any]]:
        lists = {"clouds": self.clouds, "parts": self.parts, "scenes": self.scenes}
        return {name: items for name, items in lists.items() if items is not None}

    def _kind(self) -> object:
        return self.class_names, list(self._lists()), self.parts and self.part_names()

    def __len__(self) -> int:
        return len(self.clouds)

    def subset(self, rows: np.ndarray) -> "Dataset":
        rows = np.arange(len(self))[rows]
        taken: dict[str, Any] = {
            name: [items[row] for row in rows] for name, items in self._lists().items()
        }
        sources = None if self.sources is None else self.sources[rows]
        return replace(
            self, labels=self.labels[rows], splits=self.splits[rows], sources=sources, **taken
        )

    def arrays(self) -> list[np.ndarray]:
        """Everything that a model can learn from."""
        boxes = [array for scene in self.scenes or () for array in (scene.boxes, scene.names)]
        return [self.labels, *self.clouds, *(self.parts or ()), *boxes]

    def labelled_sweeps(self) -> Sequence[Scene]:
        if self.scenes is None:
            raise Error(
                "a detector needs sweeps with boxes. Give KITTI's folder, or a folder of clouds "
                "with a text file of boxes beside each."
            )
        return self.scenes

    def parts_of(self, label: int) -> range:
        assert self.part_offsets is not None
        return range(*self.part_offsets[label : label + 2])

    def part_names(self) -> list[str]:
        """Each is its class's name and one more word."""
        if self.parts is None:
            raise Error(
                "a segmenter needs a part for each point. docs/training.md lists the layouts."
            )
        return [
            f"{name} {self.part_words[part] if self.part_words else number}"
            for label, name in enumerate(self.class_names)
            for number, part in enumerate(self.parts_of(label), 1)
        ]

    def with_parts_named(self, names: list[str]) -> "Dataset":
        """Numbered as a model numbers them, which may know parts and classes that this lacks."""
        own = self.part_names()
        if unknown := [name for name in own if name not in names]:
            raise Error(
                f"the model does not know the parts {', '.join(unknown[:5])}. Give data with only "
                f"these: {', '.join(names)}."
            )
        owners, _, words = zip(*(name.rpartition(" ") for name in names), strict=True)
        classes = list(dict.fromkeys(owners))
        numbers = np.array([*map(names.index, own), UNLABELLED])
        return replace(
            self,
            labels=np.array([*map(classes.index, self.class_names)])[self.labels],
            class_names=classes,
            parts=[numbers[x] for x in self.parts or ()],
            part_offsets=np.array([*map(owners.index, classes), len(names)]),
            part_words=list(words),
        )

    @property
    def has_folds(self) -> bool:
        return bool(np.char.startswith(self.splits, "fold").any())

    def training_part(self, fold: int | None = None) -> "Dataset":
        """Everything but the test split, or but `fold`."""
        part = self.subset(~self._is_test(fold))
        if not len(part):
            raise Error("the data has no training split. Add files under <class>/train.")
        return part

    def test_part(self, fold: int | None = None) -> "Dataset":
        """The test split or `fold`. Data without splits has none."""
        if self.has_folds and fold is None:
            raise Error("this data set is split into folds. Name the held-out one with --fold.")
        return self.subset(self._is_test(fold))

    def for_scoring(
        self, fold: int | None = None, trained_on: Collection[str] = (), held_out: bool = False
    ) -> "Dataset":
        """The clouds on which a model's score is a test score.

        Args:
            trained_on: the splits that the model has seen, where that is known.
            held_out: the caller vouches that the model has seen none of this data.
        """
        part = self.test_part(fold)
        if UNSPLIT in self.splits:
            if held_out:
                return self
            raise Error(
                "the data has no test split, so the model may have been trained on these files. "
                "Put files that it has never seen under <class>/test, or pass --held-out if it "
                "has seen none of them."
            )
        if not len(part):
            raise Error("the data has no test split. Add files under <class>/test.")
        if f"fold{fold}" in trained_on and not held_out:
            raise Error(
                f"the model was trained on fold {fold}. Score one trained with --fold {fold}, or "
                "pass --held-out if its folds were another data set's."
            )
        return part

    def _is_test(self, fold: int | None) -> np.ndarray:
        if fold is None:
            return self.splits == TEST
        if f"fold{fold}" not in self.splits:
            raise Error(f"the data has no fold {fold}. Leave --fold out, or name one that it has.")
        return self.splits == f"fold{fold}"

    def epoch_order(self, rng: np.random.Generator, balanced: bool) -> np.ndarray:
        """As many rows as there are. To balance, a rare class repeats and a common one is cut."""
        if not balanced:
            return rng.permutation(len(self))
        classes = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        share = -(-len(self) // len(classes))
        rows = np.concatenate([np.resize(rng.permutation(rows), share) for rows in classes])
        return rng.permutation(rows)[: len(self)]

    def split_validation(self, share: float) -> tuple["Dataset", "Dataset"]:
        """Holds out a share of each class: the same shapes in every run, whatever its seed.

        So does any other set that has the same class, as a joined set may in another form, or the
        set that a starting model learnt from.
        """
        held = np.zeros(len(self), bool)
        sources = np.zeros(len(self)) if self.sources is None else self.sources
        for source in np.unique(sources):
            for label in np.unique(self.labels[sources == source]):
                rng = np.random.default_rng([*self.class_names[label].encode()])
                rows = rng.permutation(np.flatnonzero((self.labels == label) & (sources == source)))
                held[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
        return self.subset(~held), self.subset(held)
