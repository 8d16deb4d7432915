import html
import json
import re

import pytest

import shapemetrics as sm


@pytest.fixture
def report(tmp_path):
    """Write a report, and give its visible text and its data."""

    def read(D, **options):
        source = sm.write_report(D, tmp_path / "report.html", **options).read_text(encoding="utf-8")
        body = source[source.index("<main>") : source.index("</main>")]
        data = re.search(r'<script type="application/json" id="data">(.*?)</script>', source)
        return html.unescape(" ".join(re.sub("<[^>]*>", " ", body).split())), data and json.loads(data[1])

    return read
