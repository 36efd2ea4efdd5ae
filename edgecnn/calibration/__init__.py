"""Private: one calibrator for every target. See docs/calibration.md."""

from edgecnn.calibration.calibrate import calibrate

__all__ = ["calibrate"]
