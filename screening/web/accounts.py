"""The pages on which an admin manages accounts, and anyone changes their own password."""

from flask import Blueprint, render_template

from screening.rules.accounts import Role
from screening.web.access import allow

blueprint = Blueprint("accounts", __name__)


@blueprint.get("/account")
@allow(*Role, blind=True)
def own() -> str:
    """Shows the signed-in account."""
    return render_template("base.html")
