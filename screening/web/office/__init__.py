"""The clerks' pages, and the programme at a glance."""

from flask import Blueprint

BLUEPRINTS: list[Blueprint] = []
