#!/usr/bin/env python3
"""Makes the reference manual from the public headers: an HTML page for each, and an index of every name."""

import argparse
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KINDS = ("Functions", "Types", "Macros", "Constants")
STYLE = """
:root { color-scheme: light dark; }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.5 system-ui, sans-serif; }
pre, code { font: 13px/1.5 ui-monospace, monospace; }
pre { overflow-x: auto; margin: 0.5rem 1.5rem; }
pre.declarations { margin: 0.5rem 0 1.5rem; padding: 0.5rem; background: #8882; }
pre a { color: inherit; }
p { margin: 0.5rem 0; }
a { text-decoration: none; }
a:hover { text-decoration: underline; }
a[id] { font-weight: bold; scroll-margin-top: 40vh; }
a:target { background: #fc06; }
td { padding-right: 1rem; vertical-align: baseline; }
.names { columns: 26rem; padding: 0; list-style: none; }
"""

COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"
# What starts in column 0: a comment, a directive, a definition in braces, a line that makes a function, or a statement.
PIECE = re.compile(
    rf"""(?P<comment>{COMMENT})
    | (?P<code>
        \#(?:.*\\\n)*.*
      | (?:typedef|struct|static)[^;{{]*\{{\n(?:(?:\ .*)?\n)*\}}.*
      | TN_VALUE_MAKER\(.*
      | (?:TN_API|typedef|struct)[^;]*;.*)
    | \s+""",
    re.VERBOSE,
)
# The first that matches a declaration gives its kind and its name.
DECLARATIONS = (
    ("Macros", r"#define (\w+)"),
    ("Types", r"typedef [^({]*\(\*(\w+)\)\("),
    ("Types", r"(?:typedef .*?|struct )(\w+)(?:;\s*$| \{(?=.*\};\s*$))"),
    ("Functions", r"(?:TN_API|static inline) [^(]*?(\w+)\("),
)
MARKUP = re.compile(r"(<tensor(?:/\w+)*\.h>|\b(?:tn|TN)_\w+)")


@dataclass
class Entry:
    """A comment and the declarations under it. Either may be missing."""

    comment: str
    declarations: list[str]


@dataclass
class Name:
    kind: str
    header: str
    declaration: str


def as_c(source: str) -> str:
    """Drops the include guard, the includes, the forms for C++, and the macro that writes the makers of values."""
    source = re.sub(r"(?ms)^#ifdef __cplusplus\n.*?^#else\n(.*?)^#endif\n", r"\1", source)
    source = re.sub(r"(?m)^#define TN_VALUE_MAKER(?:.*\\\n)*.*\n", "", source)
    return re.sub(r"(?m)^#(?:ifndef TENSOR_|define TENSOR_|endif|include|undef).*\n", "\n", source)


def without_body(code: str) -> str:
    code = re.sub(r"^TN_VALUE_MAKER\((\w+), ([^,]+?) ?,.*", r"static inline tn_value \1(\2 content);", code)
    return re.sub(r"(?s)^(static inline .*?) \{.*", r"\1;", code).replace("* content", "*content")


def parse(path: Path) -> list[Entry]:
    source, entries, position, is_open = as_c(path.read_text()), list[Entry](), 0, False
    while position < len(source):
        piece = PIECE.match(source, position)
        if not piece:
            raise SystemExit(f"reference: {path}: cannot read this: {source[position:].splitlines()[0]}")
        position = piece.end()
        if piece["comment"]:
            entries.append(Entry(piece["comment"], []))
            is_open = True
        elif piece["code"]:
            if not is_open:
                entries.append(Entry("", []))
            entries[-1].declarations.append(without_body(piece["code"]))
            is_open = True
        elif piece[0].count("\n") > 1:
            is_open = False
    return entries


def declared(declaration: str) -> Iterator[tuple[str, str]]:
    """The names that a declaration introduces, each after its kind."""
    code = re.sub(COMMENT, "", declaration)
    for kind, pattern in DECLARATIONS:
        if found := re.match(pattern, code, re.DOTALL):
            yield kind, found[1]
            break
    if code.startswith("typedef enum"):
        yield from (("Constants", name) for name in re.findall(r"(\w+) =", code))


def comment_text(comment: str) -> str:
    return textwrap.dedent("  " + re.sub(r"(?m)^ \* ", "   ", comment[2:-2])).strip()


def page_name(header: str) -> str:
    return header.removesuffix(".h").replace("/", "-") + ".html"


def document(title: str, body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f'<title>{escape(title)}</title>\n<link rel="stylesheet" href="style.css">\n'
        '<nav><a href="index.html">Headers</a> | <a href="names.html">Names</a></nav>\n'
        f"<h1>{escape(title)}</h1>\n{body}\n</html>\n"
    )


class Reference:
    def __init__(self, include: Path) -> None:
        self.headers = {str(path.relative_to(include)): parse(path) for path in sorted(include.rglob("*.h"))}
        self.names: dict[str, Name] = {}
        for header, entries in self.headers.items():
            for code in (each for entry in entries for each in entry.declarations):
                for kind, name in declared(code):
                    # A struct's members say more than an earlier typedef does.
                    if MARKUP.match(name) and (name not in self.names or code.startswith("struct")):
                        self.names[name] = Name(kind, header, code)

    def link(self, word: str, is_home: bool = False) -> str:
        if word[1:-1] in self.headers:
            return f'<a href="{escape(page_name(word[1:-1]))}">{escape(word)}</a>'
        if word not in self.names:
            return escape(word)
        anchor = f' id="{escape(word)}"' if is_home else ""
        return f'<a{anchor} href="{escape(page_name(self.names[word].header))}#{escape(word)}">{escape(word)}</a>'

    def linked(self, text: str) -> str:
        return "".join(self.link(part) for part in MARKUP.split(text))

    def prose(self, text: str) -> str:
        parts = re.split(r"`([^`]+)`", " ".join(text.split()))
        return "".join(
            f"<code>{self.linked(part)}</code>" if i % 2 else self.linked(part) for i, part in enumerate(parts)
        )

    def comment(self, comment: str) -> Iterator[str]:
        """Four dashes mark a heading, and one an item of a list. Other indented lines stay as they are."""
        text = comment_text(comment)
        if heading := re.match(r"(?s)---- (.*?)(?:\s----|\Z)(.*)", text):
            title, *note = re.split(r"\.\s", heading[1], maxsplit=1)
            yield f"<h2>{self.prose(title)}</h2>"
            text = "\n".join([*note, heading[2]])
        for paragraph in text.split("\n\n"):
            filled = filter(str.strip, paragraph.splitlines())
            for is_set_off, lines in groupby(filled, lambda line: line.startswith((" ", "- "))):
                run = textwrap.dedent("\n".join(lines))
                if not is_set_off:
                    yield f"<p>{self.prose(run)}</p>"
                elif run.startswith("- "):
                    yield "<ul>" + "".join(f"<li>{self.prose(item)}</li>" for item in run[2:].split("\n- ")) + "</ul>"
                else:
                    yield f"<pre>{self.linked(run)}</pre>"

    def declaration(self, header: str, code: str) -> str:
        """The first mention of a name that is declared here is what links to it lead to."""
        parts = MARKUP.split(code)
        own = {
            word
            for word in parts
            if (name := self.names.get(word)) and (name.header, name.declaration) == (header, code)
        }
        return "".join(self.link(part, part in own and parts.index(part) == i) for i, part in enumerate(parts))

    def header_page(self, header: str) -> str:
        parts: list[str] = []
        for entry in self.headers[header]:
            parts.extend(self.comment(entry.comment))
            if code := "\n".join(self.declaration(header, each) for each in entry.declarations):
                parts.append(f'<pre class="declarations">{code}</pre>')
        return document(f"<{header}>", "\n".join(parts))

    def index_page(self) -> str:
        rows = []
        for header in sorted(self.headers):
            summary = re.split(r"\.\s", comment_text(self.headers[header][0].comment))[0].removesuffix(".")
            rows.append(f"<tr><td><code>{self.link(f'<{header}>')}</code></td><td>{self.prose(summary)}.</td></tr>")
        return document("The libtensor reference", "<table>\n" + "\n".join(rows) + "\n</table>")

    def names_page(self) -> str:
        parts = ["<p>" + " | ".join(f'<a href="#{kind}">{kind}</a>' for kind in KINDS) + "</p>"]
        for kind in KINDS:
            names = sorted(name for name, found in self.names.items() if found.kind == kind)
            items = "\n".join(f"<li><code>{self.link(name)}</code></li>" for name in names)
            parts.append(f'<h2 id="{kind}">{kind}</h2>\n<ul class="names">\n{items}\n</ul>')
        return document("Every name", "\n".join(parts))

    def write(self, folder: Path) -> None:
        files = {"style.css": STYLE, "index.html": self.index_page(), "names.html": self.names_page()}
        files |= {page_name(header): self.header_page(header) for header in self.headers}
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build/reference", help="build/reference")
    parser.add_argument("--include", type=Path, default=ROOT / "include", help="the folder of the headers")
    arguments = parser.parse_args()
    reference = Reference(arguments.include)
    reference.write(arguments.folder)
    counts = (f"{sum(name.kind == kind for name in reference.names.values())} {kind.lower()}" for kind in KINDS)
    print(f"{arguments.folder / 'index.html'}: {len(reference.headers)} headers, {', '.join(counts)}")


if __name__ == "__main__":
    main()
