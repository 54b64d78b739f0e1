"""The manual: the links in its Markdown, and its length."""

import re

MAX_WORDS = 30_000


def manual(source):
    return [source / "README.md", *sorted(source.glob("docs/**/*.md"))]


def prose(page):
    """Without code blocks, in which # starts no heading and brackets make no link."""
    return re.sub(r"^```.*?^```|^    [^\n]*", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them."""
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def links(page):
    """The file and the anchor of each relative link."""
    return [((page.parent / path).resolve() if path else page, anchor)
            for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))]


def test_every_link_and_anchor_resolves(source):
    found = [(page, *link) for page in (*manual(source), source / "CONTRIBUTING.md") for link in links(page)]
    assert any(anchor for _, _, anchor in found)
    assert [f"{page.name}: {file}#{anchor}" for page, file, anchor in found
            if not file.exists() or (anchor and anchor not in anchors(file))] == []


def test_the_index_has_every_page(source):
    index = source / "docs/README.md"
    assert set(source.glob("docs/*/*.md")) - {file for file, _ in links(index)} == set()


def test_the_manual_is_short(source):
    """Manual pages count as they are written, without the text that the build adds from --help."""
    man_pages = list(source.glob("docs/man/*.[1-8]*"))
    assert man_pages
    assert sum(len(page.read_text().split()) for page in (*manual(source), *man_pages)) <= MAX_WORDS
