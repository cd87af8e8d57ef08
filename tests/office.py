"""What the tests of the clerks' pages share."""

import html
import io
import re
import zipfile

from screening.store import audit
from screening.store import roster as stored_roster
from tests import films

ROSTER = (
    "worker_id,name,birth_date,employer,job,dust,exposure_start,phone\n"
    "0041,Zhang San,1970-04-25,North Quarry,driller,silica,1999,555 0141\n"
    "0042,李四,1981-02-03,North Quarry,loader,coal,2010,\n"
)


def words_of(response):
    """A page's text, with no tags and single spaces."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def field_of(response, name):
    return re.search(f'name="{name}" value="(.*?)"', response.text)[1]


def upload_roster(client, content=ROSTER, name="staff.csv"):
    """Gives the preview's page."""
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return client.post("/roster/upload", data={"roster": (file, name)}, follow_redirects=True)


def send(client, preview, action="", **fields):
    """Sends one of a preview's forms."""
    data = {"token": field_of(preview, "token"), "encoding": "utf-8", **fields}
    return client.post(f"/roster/preview{action}", data=data, follow_redirects=True)


def on_the_roster(database):
    with database.transaction() as connection:
        return {w.identity.patient_id: w.identity.name for w in stored_roster.everyone(connection)}


def audited(database, *actions):
    return [
        (row["actor"], row["action"]) for row in audit.entries(database) if row["action"] in actions
    ]


def film(**elements):
    return films.encode(films.wrap(films.speckle(), **elements))


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()
