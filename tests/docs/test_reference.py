"""Checks that scripts/reference.py gives every name of the API a place, and loses none of the headers' text."""

import re
import subprocess
import sys
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path

from manual import HEADERS, ROOT, api_names


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.text = ""
        self.ids: list[str] = []
        self.links: list[str] = []
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.ids += [value for key, value in attrs if key == "id" and value]
        self.links += [value for key, value in attrs if key == "href" and value and tag == "a"]

    def handle_data(self, data: str) -> None:
        self.text += data


def generate(include: Path) -> dict[str, Page]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(ROOT / "scripts/reference.py"), folder, "--include", str(include)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return {path.name: Page(path) for path in Path(folder).glob("*.html")}


def letters(text: str) -> str:
    return re.sub(r"\W", "", text)


class Reference(unittest.TestCase):
    pages: dict[str, Page]

    @classmethod
    def setUpClass(cls) -> None:
        cls.pages = generate(ROOT / "include")

    def test_the_index_has_every_name(self) -> None:
        indexed = {link.partition("#")[2] for link in self.pages["names.html"].links}
        self.assertIn("tn_add", api_names())
        self.assertEqual(api_names() - indexed, set())

    def test_each_link_leads_to_one_place(self) -> None:
        for name, page in self.pages.items():
            for link in set(page.links):
                target, _, anchor = link.partition("#")
                ids = self.pages[target or name].ids
                self.assertTrue(not anchor or ids.count(anchor) == 1, f"{name}: {link}")

    def test_every_comment_is_there(self) -> None:
        for header in HEADERS:
            name = "-".join(header.relative_to(ROOT / "include").with_suffix(".html").parts)
            shown = letters(self.pages[name].text)
            source = re.sub(r"(?ms)^static inline .*?^\}", "", header.read_text())
            lost = [comment for comment in re.findall(r"(?s)/\*.*?\*/", source) if letters(comment) not in shown]
            self.assertEqual(lost, [], name)

    def test_text_is_never_taken_for_markup(self) -> None:
        text = '<a href="x">&amp;</a>'
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "odd.h").write_text(f"/* {text} `{text}`\n\n     {text} */\n#define TN_ODD 1 /* {text} */\n")
            pages = generate(Path(folder))
        self.assertEqual((pages["odd.html"].text.count(text), pages["index.html"].text.count(text)), (4, 3))
