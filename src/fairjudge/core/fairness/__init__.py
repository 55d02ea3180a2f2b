"""Accuracy and gaps, with their intervals and bounds."""
