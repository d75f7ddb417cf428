"""Calibration, pathologies, controls and self-reports: how an agent thinks, from its receipts."""
