"""Reads the manual's pages, and turns their C blocks into source files. docs/contributing.md has the conventions."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HEADERS = sorted((ROOT / "include").rglob("*.h"))
NAME = re.compile(r"\b(?:tn|TN)_\w+")
LANGUAGES = {"c", "cmake", "cuda", "python", "sh", "text"}

FENCE = re.compile(r"(?m)^(?:<!-- (?P<note>(?:(?!-->)[\s\S])*) -->\n)?```(?P<language>.*)\n(?P<code>[\s\S]*?)^```$")
# An include, or a definition that starts in column 0: a function, a struct or a static variable.
DEFINITION = re.compile(
    r"#include.*\n|static .*[;}]\n|(?:static |struct \w+ \{|\w+ \*?\w+\()[^;]*?(?<=\{)\n(?:(?: .*)?\n)*\};?\n"
)
EVERY_HEADER = "".join(f"#include <{path.relative_to(ROOT / 'include')}>\n" for path in HEADERS)
COMPILER = [os.environ.get("CC", "cc"), "-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}", "-xc", "-"]


@dataclass
class Sample:
    """A block of code, with any that continue it."""

    page: str
    blocks: list[tuple[int, str]]  # each one's first line and text
    given: str = ""  # declarations of what a fragment uses
    origin: str = ""  # the source file that an excerpt comes from

    @property
    def place(self) -> str:
        return f"{self.page}:{self.blocks[0][0]}"

    @property
    def is_program(self) -> bool:
        return any("int main(" in code for _, code in self.blocks)

    def source(self) -> str:
        if self.is_program:
            return "".join(f'#line {line} "{self.page}"\n{code}' for line, code in self.blocks)
        outside, inside = list[str](), list[str]()
        for line, code in self.blocks:
            while code:
                definition = DEFINITION.match(code)
                piece = definition[0] if definition else code[: code.index("\n") + 1]
                (outside if definition else inside).append(f'#line {line} "{self.page}"\n{piece}')
                line, code = line + piece.count("\n"), code[len(piece) :]
        return (
            f"{EVERY_HEADER}#include <string.h>\n#include <unistd.h>\n"
            f'#line {max(1, self.blocks[0][0] - 2)} "{self.page}"\n{self.given}\n'
            f"{''.join(outside)}void fragment(void) {{\n{''.join(inside)}}}\n"
        )

    def fault(self) -> str:
        """What is wrong with it, or nothing. An excerpt is compiled with its file, so it need only be faithful."""
        if self.origin:
            original = " ".join((ROOT / self.origin).read_text().split())
            parts = (part for _, code in self.blocks for part in code.split("\n\n"))
            lost = [part for part in parts if " ".join(part.split()) not in original]
            return "".join(f"{self.place}: {self.origin} does not have:\n{part}\n" for part in lost)
        # A fragment may stop before it uses what it made.
        lenient = [] if self.is_program else ["-Wno-unused", "-Wno-unused-parameter"]
        result = subprocess.run(
            [*COMPILER, "-fsyntax-only", *lenient], input=self.source(), text=True, capture_output=True
        )
        return f"{self.place}: it does not compile:\n{result.stderr}" if result.returncode else ""


def page_name(page: Path) -> str:
    return str(page.relative_to(ROOT))


def prose(text: str) -> str:
    return FENCE.sub("", text)


def samples(page: str, text: str) -> list[Sample]:
    """Raises ValueError for any block that would go unchecked."""
    if re.search(r"```|~~~|<!--", re.sub(r"(?<!`)`[^`\n]+`", "", prose(text))):
        raise ValueError(f"{page}: a fence or a comment is indented, unclosed or apart from its block")
    found: list[Sample] = []
    for fence in FENCE.finditer(text):
        line, language = text.count("\n", 0, fence.start("code")) + 1, fence["language"]
        keyword, _, argument = (fence["note"] or "").partition(": ")
        block = (line, fence["code"])
        if language not in LANGUAGES:
            raise ValueError(f"{page}:{line}: a block needs one of the languages {sorted(LANGUAGES)}")
        if keyword == "from":
            found.append(Sample(page, [block], origin=argument))
        elif language == "c" and keyword in ("", "given"):
            found.append(Sample(page, [block], given=argument))
        elif language == "c" and keyword == "continued" and found:
            found[-1].blocks.append(block)
        elif keyword or language == "cuda":
            raise ValueError(f"{page}:{line}: the comment before this block is missing or not understood")
    return found


def all_samples() -> list[Sample]:
    return [sample for page in PAGES for sample in samples(page_name(page), page.read_text())]


@functools.cache
def api_names() -> frozenset[str]:
    """Every function, type, macro and constant, as the compiler sees them."""
    code, macros = (
        subprocess.run([*COMPILER, "-E", option], input=EVERY_HEADER, text=True, capture_output=True, check=True).stdout
        for option in ("-P", "-dM")
    )
    return frozenset(NAME.findall(code) + re.findall(r"#define ((?:tn|TN)_\w+)", macros))
