"""The manual's links lead somewhere, and its first program and its messages are the real ones."""

import re

import examples
from tree import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return examples.FENCED.sub("", page.read_text())


def links(page):
    """The file and the anchor of each link within the project."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_first_program_of_the_manual_is_the_example_that_is_built():
    first = next(examples.blocks(ROOT / "docs/api.md"))
    assert first.text == (ROOT / "client/examples/scale.c").read_text()


def test_every_link_in_the_manual_leads_somewhere():
    headings = {page: anchors(page) for page in PAGES}
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in headings[target])
    ]
    assert broken == []


def test_errors_of_the_operations_page_are_ones_that_the_programs_give():
    folders = ("backends", "client", "daemon", "proto")
    code = "".join(file.read_text() for each in folders for file in (ROOT / each).rglob("*.c"))
    code = re.sub(r'"\s+"', "", code)
    table = prose(ROOT / "docs/operations.md").split("\n## Errors\n")[1]
    causes = "".join(re.findall(r"^\|.*?\|", table, re.MULTILINE))
    parts = [part for message in re.findall("`(.*?)`", causes) for part in message.split("…")]
    assert parts
    assert [part for part in parts if part.strip() not in code] == []


def test_readme_links_to_every_page_of_the_manual():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for target, _ in links(readme)} == {readme}
