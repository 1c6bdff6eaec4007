"""Every link in the docs, and every mention of a page in the code, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if not link.startswith("https://")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_a_link_to_a_missing_heading_is_noticed():
    assert leads_somewhere("#tenon", PAGES[0])
    assert not leads_somewhere("#no-such-heading", PAGES[0])


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / link.partition("#")[0] for link in links(PAGES[0])}


def test_each_page_that_the_code_or_the_chart_names_exists():
    folders = ("activities", "benchmarks", "charts", "domain", "examples", "sandbox", "worker", "workflows")
    files = (
        each for folder in folders for each in (ROOT / folder).rglob("*") if each.suffix != ".pyc" and each.is_file()
    )
    named = {link for each in files for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", each.read_text())}

    assert named
    assert [link for link in named if not leads_somewhere(link, PAGES[0])] == []
