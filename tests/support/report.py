"""The data in an HTML report."""

import json
import re


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text())[1])


def names(sheet):
    return [target["name"] for target in sheet["targets"]]
