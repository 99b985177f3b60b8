"""Whether a sweep is where a detector expects it. If not, it would find nothing, or nonsense."""

import numpy as np

from edge3d.errors import Error

ENOUGH_POINTS = 2000  # Fewer may be a single object, which shows no ground.
_SAMPLE = 50_000
_HEIGHT_TOLERANCE = 0.5  # Metres. The shipped models train on ground that moves about this far.
_FARTHEST_MEDIAN = 100.0
_NEAR = 25.0  # Farther away, a road's slope moves the ground too much.


def check_sweep(points: np.ndarray, sensor_height: float, name: str = "the sweep") -> None:
    """Refuses points [N, 3] that are not in metres from a sensor at about this height, z up."""
    points = points[:: len(points) // _SAMPLE + 1]
    points = points[np.isfinite(points).all(1) & points.any(1)].astype(float)
    if len(points) < ENOUGH_POINTS:
        return
    spread = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    distances = np.linalg.norm(points, axis=1)
    if spread > _FARTHEST_MEDIAN or distances.max() < 3:
        raise Error(
            f"{name} does not seem to be in metres: half its points are more than {spread:.3g} "
            "from its middle. Convert it to metres."
        )
    if np.median(distances) > _FARTHEST_MEDIAN:
        raise Error(
            f"{name} lies {np.median(distances):.0f} m from the origin, as a map does. "
            "Move it into the sensor's frame."
        )
    near = points[distances <= max(_NEAR, np.median(distances))]
    # A street is far wider than it is tall.
    widths = np.subtract(*np.percentile(near, [95, 5], axis=0))
    if widths[2] > 3 * widths[:2].min() and widths[2] > 15:
        raise Error(
            f"{name} seems to have {'xy'[widths[:2].argmin()]} upright. Turn it so z is up."
        )
    ground = _ground_level(near)
    if abs(ground + sensor_height) > _HEIGHT_TOLERANCE:
        raise Error(
            f"the ground of {name} is at z = {ground:.2f}, and the engine expects "
            f"{-sensor_height:.2f}. If the sweep is in metres with z up, export the model again "
            f"with --sensor-height {-ground:.2f}."
        )


def _ground_level(points: np.ndarray) -> float:
    """Under the sensor, of a plane through the lowest points of the squares of a coarse grid."""
    points = points[np.argsort(points[:, 2])]
    squares = np.floor(points[:, :2] / 2) @ [1, 1j]
    lowest = points[np.unique(squares, return_index=True)[1]]
    terms = np.column_stack([np.ones(len(lowest)), lowest[:, :2]])
    # Slopes are held back, so that a patch of ground to one side cannot tip the plane.
    restraint = np.diag([0, 20.0, 20.0])
    # It starts from the commonest level, with the nearest squares counting most.
    is_level = np.abs(lowest[:, 2, None] - lowest[:, 2]) < 0.15
    support = is_level @ (1 / (np.hypot(*lowest[:, :2].T) + 2))
    plane = np.array([lowest[support.argmax(), 2], 0, 0])
    for tolerance in (0.6, 0.4, 0.25):
        on_it = np.abs(lowest[:, 2] - terms @ plane) < tolerance
        if on_it.any():
            system = np.vstack([terms[on_it], restraint]), np.pad(lowest[on_it, 2], (0, 3))
            plane = np.linalg.lstsq(*system, rcond=None)[0]
    return float(plane[0])
