"""Reads docs/engines.md, so that the engines are set up by the manual's own words."""

import re
from functools import cache
from pathlib import Path

from services import ROOT

PAGE = ROOT / "docs/engines.md"
INSTALLED_JAR = "/usr/share/ringcache/ringcache-hadoop.jar"
_HEADING_OR_BLOCK = re.compile(
    r"^#+ (.+?)$|^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL
)
_used: set[tuple[str, str]] = set()


@cache
def _blocks() -> dict[tuple[str, str], str]:
    blocks: dict[tuple[str, str], str] = {}
    heading = ""
    for title, language, text in _HEADING_OR_BLOCK.findall(PAGE.read_text()):
        if title:
            heading = title
        elif (heading, language) in blocks:
            raise ValueError(f"{PAGE} has two {language} blocks under {heading}")
        else:
            blocks[heading, language] = text
    return blocks


def block(heading: str, language: str, paths: dict[str, Path] | None = None) -> str:
    """The code under a heading, with this run's paths in place of an installation's."""
    _used.add((heading, language))
    text = _blocks()[heading, language]
    for theirs, ours in (paths or {}).items():
        text = text.replace(theirs, str(ours))
    return text


def settings(heading: str, paths: dict[str, Path] | None = None) -> dict[str, str]:
    lines = block(heading, "properties", paths).splitlines()
    return dict(line.split("=", 1) for line in lines)


def spark_settings(jar: Path) -> dict[str, str]:
    return settings("Spark", {INSTALLED_JAR: jar})


def unused() -> list[tuple[str, str]]:
    return [key for key in _blocks() if key not in _used]


def support() -> dict[str, dict[str, list[str]]]:
    """The page's first table: for each engine and kind of table, its cell's words."""
    table = re.findall(r"(?:^\|.*\n)+", PAGE.read_text(), re.MULTILINE)[0]
    (_, *engines), _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in table.splitlines()
    )
    return {
        engine: {row[0]: row[column].split(", ") for row in rows}
        for column, engine in enumerate(engines, start=1)
    }
