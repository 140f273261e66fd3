"""Fails if a Markdown file under a folder links to a file or a heading that is not there.

Usage: check_links.py FOLDER. A link may not leave the folder. URLs are not fetched.
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

NOT_SOURCES = {".git", ".venv", "node_modules", "target"}
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"^#+ +(.*\S)", re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)")


def pages(root: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = set(subfolders) - NOT_SOURCES
        yield from (Path(folder, name) for name in files if name.endswith(".md"))


def prose(page: Path) -> str:
    """The page without its code blocks. Lines keep their numbers."""
    text = page.read_text(encoding="utf-8")
    return CODE_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text)


def anchors(page: Path) -> Iterator[str]:
    """As GitHub derives them from the headings."""
    seen: Counter[str] = Counter()
    for heading in HEADING.findall(prose(page)):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def fault(link: str, page: Path, root: Path) -> str | None:
    url = urlsplit(link)
    if url.scheme:
        return None
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    if not target.is_relative_to(root) or not target.exists():
        return "no such file"
    if url.fragment and (target.suffix != ".md" or url.fragment not in anchors(target)):
        return "no such heading"
    return None


def faults(page: Path, root: Path) -> Iterator[str]:
    for number, line in enumerate(CODE_SPAN.sub("", prose(page)).splitlines(), 1):
        for link in LINK.findall(line):
            if cause := fault(link, page, root):
                yield f"{page}:{number}: {link}: {cause}"


def main(folder: str) -> str | None:
    root = Path(folder).resolve()
    found = sorted(pages(root))
    if not found:
        return f"{root} has no Markdown files"
    return "\n".join(line for page in found for line in faults(page, root)) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
