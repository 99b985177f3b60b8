"""Checks and converts what a caller passes to an engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edge3d.errors import Error, UnsuitableInput, explained
from edge3d.io.clouds import pad_clouds, recentred
from edge3d.manifest import POINTS_FIRST, Port
from edge3d.ops.native import ObjectCheck, narrowed

_FLOAT64 = np.dtype(np.float64)


class Ragged(list[np.ndarray]):
    """Clouds of several sizes, for a model that takes no padding."""


def encoded_categories(port: Port, indices: Sequence[int] | np.ndarray) -> np.ndarray:
    """An index into `port.categories` for each item of a batch, in the form that `port` takes."""
    column = np.asarray(indices)[:, None]
    values = column == np.arange(len(port.categories)) if port.is_one_hot else column
    return values.astype(port.dtype).reshape(len(column), *map(int, port.shape[1:]))


class CategoryInput:
    """An input that picks a category for each item. It takes their names too."""

    def __init__(self, port: Port) -> None:
        self.port = port

    def prepare(self, value: Any) -> np.ndarray:
        port = self.port
        with explained(f"{port.name} must hold a category for each cloud"):
            array = np.atleast_1d(value)
        if array.dtype.kind == "U":
            return encoded_categories(port, [*map(self._index_of, array.ravel().tolist())])
        if array.dtype.kind in "iu" and (array.ndim == 1 or not port.is_one_hot):
            indices = array.ravel()
            is_known = (indices >= 0) & (indices < len(port.categories)) | (indices == port.default)
            if not is_known.all():
                raise Error(
                    f"{port.name} has no category {indices[~is_known][0]}. Give an index from 0 to "
                    f"{len(port.categories) - 1}, or a name."
                )
            array = encoded_categories(port, indices)
        elif not port.is_one_hot or array.dtype.kind not in "biuf":
            raise Error(f"{port.name} must hold names or whole numbers, not {array.dtype}.")
        port.check_shape(array.shape)
        return array.astype(port.dtype, copy=False)

    def _index_of(self, name: str) -> int:
        known = self.port.categories
        for spellings, wanted in ((known, name), ([*map(str.casefold, known)], name.casefold())):
            if wanted in spellings:
                return spellings.index(wanted)
        raise Error(f"there is no category {name!r}. Choose one of: {', '.join(known)}.")


class Input:
    """One input of an engine. A frame like the last one costs almost nothing.

    Args:
        drops_absent: whether no output refers to a cloud's rows, so that absent ones can be left
            out for a model that would not ignore them.
    """

    def __init__(self, port: Port, *, drops_absent: bool) -> None:
        self.port = port
        self._dtype = np.dtype(port.dtype)
        self._narrows = port.is_centred and self._dtype == np.float32
        self._may_pad = port.absent_rows_safe and port.layout == POINTS_FIRST
        # A sweep in which nothing returned has an answer: no objects.
        self._may_be_empty = self._may_pad and port.bounds is not None
        self._drops_absent = (
            drops_absent and port.is_cloud and isinstance(port.shape[port.point_axis], str)
        )
        self._objects = ObjectCheck(port.grid_side or 0)
        self._accepted_shape: tuple[int, ...] | None = None

    def prepare(self, value: Any) -> np.ndarray | Ragged:
        if type(value) is np.ndarray and value.dtype is _FLOAT64 and self._narrows:
            value = self._narrowed(value)
        if type(value) is not np.ndarray or value.dtype != self._dtype:
            value = self._convert(value)
            if type(value) is Ragged:
                if self.port.is_centred:
                    self._check_objects(pad_clouds(value))
                return self._without_absent_rows(value)
        if self._may_be_empty and value.shape[1:] == (0, len(self.port.fields)):
            value = np.full((len(value), 1, value.shape[2]), np.nan, self._dtype)
        if value.shape != self._accepted_shape:
            self.port.check_shape(value.shape)
            self._accepted_shape = value.shape
        if self.port.is_centred:
            self._check_objects(value)
        if self._may_be_empty:
            return value
        if self._may_pad:
            if not self.port.is_centred:  # That check has covered it.
                for index in np.flatnonzero(~np.isfinite(value[:, 0]).all(axis=1)).tolist():
                    self._present_rows(value[index], index)
        elif self.port.is_cloud and not np.isfinite(value).all():
            return self._without_absent_rows(value)
        return value

    def _narrowed(self, clouds: np.ndarray) -> np.ndarray:
        """As they are, unless they plainly need no recentring."""
        fits = clouds.ndim == 3 and clouds.shape[2] >= 3
        return clouds if not fits or (found := narrowed(clouds)) is None else found

    def _check_objects(self, clouds: np.ndarray) -> None:
        if fault := self._objects.fault_in(clouds if clouds.shape[2] == 3 else clouds[..., :3]):
            raise UnsuitableInput(fault.decode())

    def _convert(self, value: Any) -> np.ndarray | Ragged:
        with explained(f"{self.port.name} must be an array of numbers"):
            if self.port.is_cloud and isinstance(value, Sequence) and np.ndim(value[0]) == 2:
                clouds = [self._as_array(np.asarray(cloud)[None])[0] for cloud in value]
                return pad_clouds(clouds) if self._may_pad else Ragged(clouds)
            return self._as_array(np.asarray(value.detach() if hasattr(value, "detach") else value))

    def _as_array(self, array: np.ndarray) -> np.ndarray:
        if not np.can_cast(array.dtype, self._dtype, "same_kind"):
            raise Error(f"{self.port.name} must be {self._dtype}, not {array.dtype}.")
        if not (self._may_be_empty and array.shape[1:] == (0, len(self.port.fields))):
            self.port.check_shape(array.shape)
        if self.port.is_centred and not np.can_cast(array.dtype, np.float32):
            array = recentred(array)
        with np.errstate(over="ignore"):
            return array.astype(self._dtype, copy=False)

    def _without_absent_rows(self, clouds: np.ndarray | Ragged) -> Ragged:
        kept = Ragged()
        for index, cloud in enumerate(clouds):
            present = self._present_rows(cloud, index)
            if not (present.all() or self.port.absent_rows_safe):
                if not self._drops_absent:
                    raise Error(
                        f"cloud {index} has points that are not finite, which this model does not "
                        "ignore. Remove them, and do not pad its clouds."
                    )
                cloud = cloud.compress(present, self.port.point_axis - 1)
            kept.append(cloud)
        return kept

    def _present_rows(self, cloud: np.ndarray, index: int) -> np.ndarray:
        present = np.isfinite(cloud).all(axis=2 - self.port.point_axis)
        if not present.any():
            raise Error(f"cloud {index} has no finite point. Leave it out of the batch.")
        return present
