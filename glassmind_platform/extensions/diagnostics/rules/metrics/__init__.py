"""Figures for a session: the nine core metrics, and the calibration of its forecasts."""
