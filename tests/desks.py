"""Does with Flask's client what the reading desk's script does in a browser."""

import json
import re
from html import unescape

from screening.store import audit

STUDY_LINK = re.compile(r'id="study-(\d+)"')


def listed_ids(response):
    assert response.status_code == 200, response.text
    return [int(number) for number in STUDY_LINK.findall(response.text)]


def read_next(client, shelf=""):
    """The id of the study that is dealt, or None."""
    return study_in(client.post(f"/worklist/next?list={shelf}").location)


def study_in(url):
    found = re.match(r"/studies/(\d+)", url)
    return int(found[1]) if found else None


def audited(database, action):
    rows = (row for row in audit.entries(database) if row["action"] == action)
    return [{"actor": row["actor"], **json.loads(row["detail"])} for row in rows]


class Desk:
    """A study as it was when its page was opened."""

    def __init__(self, client, study_id, html=None):
        self.client = client
        self.url = f"/studies/{study_id}"
        self.html = html or client.get(self.url).text
        self.version = re.search('name="version" value="(.*?)"', self.html)[1]
        self.viewer = json.loads(re.search("data-viewer='(.*?)'", self.html)[1])

    @property
    def filled(self):
        """The values that the form shows."""
        chosen = re.findall(
            r'value="([^"]*)"(?: data-keys="\w*")?\s+(?:selected|checked)', self.html
        )
        typed = re.findall(r'<input name="[^>]*value="([^"]+)"', self.html)
        return {unescape(value) for value in chosen + typed}

    def post(self, action, **fields):
        data = {"version": self.version, **fields}
        return self.client.fetch(f"{self.url}/{action}", method="POST", data=data)

    def sign(self, **fields):
        displayed = [film["id"] for film in self.viewer["films"]]
        return self.post("sign", **{"displayed": displayed, **fields})
