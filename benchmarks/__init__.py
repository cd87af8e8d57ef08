"""Measurements of speed and memory. They drive the product through the tests' helpers."""
