"""The readers' pages: the worklist, the viewer and the form."""

from flask import Blueprint

BLUEPRINTS: list[Blueprint] = []
