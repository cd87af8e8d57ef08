"""Screening as a pure function from radiographs to findings."""
