"""What each route declares: who may call it, what it may be sent, and its place in the menu."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from flask import current_app

from screening.programme.sessions import SignedIn
from screening.rules.accounts import Role
from screening.settings import Settings

View = TypeVar("View", bound=Callable[..., Any])
MEGABYTE = 1024 * 1024
FORM_BYTES = MEGABYTE
_ATTRIBUTE = "access"


@dataclass(frozen=True)
class MenuEntry:
    """A link in the menu: its place from the left, and the key of its words."""

    place: int
    words: str


@dataclass(frozen=True)
class Access:
    """A route's declaration. A route that makes none gets this one, which admits no one."""

    roles: frozenset[Role] = frozenset()
    is_public: bool = False
    suits_blind: bool = False
    menu: MenuEntry | None = None
    upload_mb: Callable[[Settings], int] | None = None

    def admits(self, visitor: SignedIn) -> bool:
        """Whether someone who is signed in may call the route."""
        return visitor.account.role in self.roles and (self.suits_blind or not visitor.is_blind)

    def largest_request(self, settings: Settings) -> int:
        """The most bytes that a request's body may have."""
        return self.upload_mb(settings) * MEGABYTE if self.upload_mb else FORM_BYTES


def allow(
    *roles: Role,
    blind: bool = False,
    menu: MenuEntry | None = None,
    upload_mb: Callable[[Settings], int] | None = None,
) -> Callable[[View], View]:
    """Opens a route to these roles.

    It is closed to whoever reads blind, unless `blind` says that it shows them no one's opinion.
    With `upload_mb`, it takes a body larger than a form's.
    """
    access = Access(frozenset(roles), suits_blind=blind, menu=menu, upload_mb=upload_mb)
    return lambda view: _declare(view, access)


def public(view: View) -> View:
    """Opens a route to anyone, signed in or not."""
    return _declare(view, Access(frozenset(Role), is_public=True, suits_blind=True))


def access_to(endpoint: str) -> Access:
    """What the route with this endpoint declares."""
    return getattr(current_app.view_functions[endpoint], _ATTRIBUTE, Access())


def menu_of(visitor: SignedIn) -> list[tuple[str, MenuEntry]]:
    """The endpoints in someone's menu with their entries, from left to right."""
    entries = []
    for endpoint in current_app.view_functions:
        access = access_to(endpoint)
        if access.menu and access.admits(visitor):
            entries.append((endpoint, access.menu))
    return sorted(entries, key=lambda entry: entry[1].place)


def _declare(view: View, access: Access) -> View:
    setattr(view, _ATTRIBUTE, access)
    return view
