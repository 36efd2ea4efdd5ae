"""Private: one calibrator for every target. See docs/calibration.md."""
