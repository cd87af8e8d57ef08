"""The readers' pages: the worklist, the viewer and the form."""

from flask import Blueprint

from screening.web.reading import films, study, worklist

BLUEPRINTS: list[Blueprint] = [worklist.blueprint, study.blueprint, films.blueprint]
