"""Signing in and managing accounts, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browser import PASSWORD, assert_accessible
from tests.findings import screened

NEW_NAME = "王 <i>Fang</i>"


def sign_in(page, name, password):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    press(page, "Sign in")


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def fill_passwords(page, password, repeated=None):
    page.get_by_label("New password").fill(password)
    page.get_by_label("The same again").fill(repeated or password)


def test_an_admins_jobs(page_as, client_as, add, read):
    add(screened(), AccessionNumber="A1")
    read("A1", "Wang F.", "0/0")
    page = page_as("admin")
    page.expected_statuses = {422}
    page.on("dialog", lambda dialog: dialog.accept())
    status = page.get_by_role("status")

    def do(button):
        page.get_by_role("link", name=NEW_NAME).click()
        press(page, button)

    page.goto("/accounts")
    page.get_by_label("Name").fill("ADA  admin")
    page.get_by_label("Reader").check()
    fill_passwords(page, PASSWORD)
    press(page, "Add an account")
    expect(page.get_by_role("alert")).to_have_text("That name is taken by the account Ada Admin.")
    assert_accessible(page)
    page.get_by_label("Name").fill(NEW_NAME)
    fill_passwords(page, PASSWORD)
    press(page, "Add an account")
    expect(status).to_have_text(f"{NEW_NAME} is added.")

    colleague = client_as("reader", NEW_NAME)
    page.get_by_role("link", name=NEW_NAME).click()
    assert_accessible(page)
    page.get_by_label("Physician").check()
    page.get_by_label("Always reads blind").check()
    press(page, "Set the role")
    row = page.get_by_role("row", name=NEW_NAME)
    expect(row).to_contain_text("Physician Blind Signed in", use_inner_text=True)

    page.get_by_role("link", name=NEW_NAME).click()
    page.get_by_label("Name on earlier readings").select_option("Wang F.")
    press(page, "Link to this account")
    expect(row).to_contain_text("Wang F.")

    do("End all sessions")
    assert colleague.fetch("/account").status_code == 401
    do("Disable")
    assert colleague.sign_in(NEW_NAME).status_code == 422
    do("Enable")
    page.get_by_role("link", name=NEW_NAME).click()
    fill_passwords(page, "a forgotten one, renewed")
    press(page, "Set a new password")
    assert colleague.sign_in(NEW_NAME).status_code == 422
    assert colleague.sign_in(NEW_NAME, "a forgotten one, renewed").status_code == 303


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_signing_in_changing_ones_password_and_the_language(page_as, client_as):
    elsewhere = client_as("clerk")
    page = page_as(None)
    page.expected_statuses = {403, 422}
    alert = page.get_by_role("alert")
    page.goto("/account")
    sign_in(page, "kim clerk", "not the password")
    expect(alert).to_have_text("The name or the password is wrong.")
    assert_accessible(page)
    sign_in(page, "kim clerk", PASSWORD)

    for current, repeated, complaint in [
        ("not the password", None, "The present password is wrong."),
        (PASSWORD, "a slip of the hand", "The two passwords differ."),
        (PASSWORD, None, None),
    ]:
        page.get_by_label("Present password").fill(current)
        fill_passwords(page, "肺区六个 and a key", repeated)
        press(page, "Change your password")
        expect(alert).to_have_text([complaint] if complaint else [])
    assert elsewhere.fetch("/account").status_code == 401
    sign_in(page, "Kim Clerk", "肺区六个 and a key")

    page.goto("/account")
    press(page, "中文")
    expect(page.get_by_role("heading")).to_have_text("修改密码")
    assert_accessible(page)
    page.goto("/accounts")
    expect(alert).to_have_text("您的角色无权进行此操作。")
    assert_accessible(page)
    press(page, "退出")
    expect(page.get_by_role("heading")).to_have_text("登录")


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_an_admin_cannot_shut_themselves_out(client_as, account_of):
    client = client_as("admin")
    own = f"/accounts/{account_of('admin').id}"
    assert client.post(f"{own}/disable").status_code == 409
    assert client.post(f"{own}/role", data={"role": "clerk"}).status_code == 409
    assert client.get(own).status_code == 200
