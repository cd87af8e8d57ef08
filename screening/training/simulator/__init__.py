"""Paints pneumoconiosis into healthy films."""
