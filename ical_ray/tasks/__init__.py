"""Single-label and multi-label classification: decisions, calibration and metrics. No torch."""
