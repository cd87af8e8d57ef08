"""Chest X-ray screening for occupational health."""
