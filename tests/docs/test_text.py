"""Checks that the names, paths and links in the manual, and in the headers' comments, lead somewhere."""

import functools
import re
import subprocess
import unittest
from pathlib import Path

from manual import HEADERS, NAME, PAGES, ROOT, api_names, page_name, prose

LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")
PATH = re.compile(
    r"(?<![\w./-])(?:\.ci|abi|bench|cmake|docs|examples|include|kernels|scripts|src|tests|tools)/[\w./-]*"
)


@functools.cache
def known_names() -> frozenset[str]:
    """The API's, and in capitals also the variables of the environment and of the build."""
    search = ["git", "grep", "-Ihow", r"TN_[A-Z0-9_]*", "--", ":!*.md", ":!abi", ":!include", ":!tests/docs"]
    return api_names() | set(subprocess.check_output(search, cwd=ROOT, text=True).split())


def unknown_names(text: str) -> list[str]:
    """In a name such as tn_KIND_options, the capitals stand for any words. A final underscore may end a prefix."""

    def is_known(name: str) -> bool:
        pattern = re.sub(r"[A-Z]+", r"\\w+", name) if name.startswith("tn_") else name
        pattern += r"\w*" if name.endswith("_") else ""
        return any(re.fullmatch(pattern, known) for known in known_names())

    return [name for name in sorted(set(NAME.findall(text)) - known_names()) if not is_known(name)]


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", LINK.sub("", prose(page.read_text())))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path, text: str) -> list[str]:
    broken = []
    for path, anchor in LINK.findall(prose(text)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    return broken


def missing_paths(text: str) -> list[str]:
    paths = [*PATH.findall(LINK.sub("", text)), *(f"include/{name}" for name in re.findall(r"<(tensor\S*?\.h)>", text))]
    return [path for path in paths if not (ROOT / path.rstrip(".")).exists()]


class Text(unittest.TestCase):
    def test_names_and_paths_exist(self) -> None:
        for page in PAGES:
            with self.subTest(page_name(page)):
                self.assertEqual(unknown_names(page.read_text()) + missing_paths(page.read_text()), [])

    def test_those_in_the_headers_comments_do(self) -> None:
        for header in HEADERS:
            comments = " ".join(re.findall(r"(?s)/\*.*?\*/", header.read_text()))
            with self.subTest(page_name(header)):
                self.assertEqual(unknown_names(comments) + missing_paths(comments), [])

    def test_links_lead_to_files_and_headings(self) -> None:
        for page in PAGES:
            with self.subTest(page_name(page)):
                self.assertEqual(broken_links(page, page.read_text()), [])

    def test_every_page_can_be_reached_from_the_readme(self) -> None:
        reached = [PAGES[0]]
        for page in reached:
            targets = {(page.parent / path).resolve() for path, _ in LINK.findall(prose(page.read_text()))}
            reached.extend(targets.intersection(PAGES).difference(reached))
        self.assertCountEqual(reached, PAGES)

    def test_planted_mistakes_are_found(self) -> None:
        self.assertEqual(unknown_names("tn_add, tn_plus, TN_CPU_ISA, TN_CPU_SET"), ["TN_CPU_SET", "tn_plus"])
        self.assertEqual(
            missing_paths("`src/core/`, `src/kernel/`, <tensor/x.h>"), ["src/kernel/", "include/tensor/x.h"]
        )
        self.assertEqual(broken_links(PAGES[0], "[a](docs) [b](doc) [c](#limits) [d](#limit)"), ["doc#", "#limit"])
