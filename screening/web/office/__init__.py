"""The clerks' pages, and the programme at a glance."""

from flask import Blueprint

from screening.web.office import conflicts, films, overview, people, recalls, roster

BLUEPRINTS: list[Blueprint] = [
    area.blueprint for area in (recalls, people, conflicts, roster, films, overview)
]
