"""Signing in and managing accounts, in Chromium."""

from playwright.sync_api import expect

from tests.browser import PASSWORD, assert_accessible


def test_signing_in(page_as, account_of):
    account_of("admin")
    page = page_as(None)
    page.goto("/")
    assert_accessible(page)
    page.get_by_label("Name").fill("ada admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page = page_as("clerk", language="zh")
    page.goto("/")
    expect(page.get_by_role("button", name="退出")).to_be_visible()
