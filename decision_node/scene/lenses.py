"""From a pixel to its direction in the camera's optical frame, for each of ROS's lens models.

The models say how a direction is distorted, so they are inverted by iteration.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from decision_node.core.inputs import Lens

Unprojection = Callable[[float, float], tuple[float, float, float]]
"""All NaN for a pixel that the model gives no direction for."""

_NOWHERE = math.nan, math.nan, math.nan
_TOLERANCE, _STEPS = 2e-4, range(50)


def unprojection(lens: Lens) -> Unprojection:
    (focal_x, focal_y), (center_x, center_y) = lens.focal_px, lens.center_px
    k1, k2, p1, p2, k3, k4, k5, k6 = (*lens.distortion, *[0.0] * 8)[:8]
    skew, twice_skew = complex(p2, -p1), 2 * complex(p2, p1)
    is_rational = bool(k4 or k5 or k6)

    def pinhole(u_px: float, v_px: float) -> tuple[float, float, float]:
        x = (u_px - center_x) / focal_x
        return (x, (v_px - center_y) / focal_y, 1.0) if -100 < x < 100 else _NOWHERE

    def plumb_bob(u_px: float, v_px: float) -> tuple[float, float, float]:
        """Also the rational model. A complex number holds x and y."""
        point = seen = complex((u_px - center_x) / focal_x, (v_px - center_y) / focal_y)
        for _ in _STEPS:
            r2 = (point * point.conjugate()).real
            gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            if is_rational:
                gain /= 1 + r2 * (k4 + r2 * (k5 + r2 * k6)) or math.nan
            if not (gain > 1e-3 and r2 < 1e4):
                break
            last, point = point, (seen - twice_skew * r2 - skew * point * point) / gain
            if abs(point - last) < _TOLERANCE:
                return point.real, point.imag, 1.0
        return _NOWHERE

    def equidistant(u_px: float, v_px: float) -> tuple[float, float, float]:
        """Its rays may point beside or behind the lens. Its four coefficients are all radial."""
        x, y = (u_px - center_x) / focal_x, (v_px - center_y) / focal_y
        angle = radius = math.hypot(x, y) or 1e-12
        for _ in _STEPS:
            a2 = angle * angle
            gain = 1 + a2 * (k1 + a2 * (k2 + a2 * (p1 + a2 * p2)))
            if not (gain > 0 and angle < math.pi):
                break
            if abs(radius / gain - angle) < _TOLERANCE / 2:
                return x / radius * math.sin(angle), y / radius * math.sin(angle), math.cos(angle)
            angle = radius / gain
        return _NOWHERE

    return equidistant if lens.fisheye else plumb_bob if lens.distortion else pinhole
