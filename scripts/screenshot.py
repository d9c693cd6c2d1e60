#!/usr/bin/env python3
"""Runs the real `mcpops demo` in tmux and draws its screen as an SVG. By default, the README's picture."""

import argparse
import getpass
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = 60
CELL_WIDTH, CELL_HEIGHT, BASELINE, MARGIN = 9, 19, 14, 14
FONT = "ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace"
FOREGROUND, BACKGROUND = "#d4d8de", "#14171c"
NORMAL = ["#000000", "#c8372d", "#4fb866", "#d0a23c", "#3f74d6", "#b366cf", "#3fb4c0", "#c4c8ce"]
BRIGHT = ["#5f6772", "#ff6f66", "#6ee087", "#f2d35c", "#78b0ff", "#dc9bf5", "#62dce8", "#ffffff"]

# Fonts leave gaps between these, so they are drawn. Each path starts in the middle of its cell.
STROKES = {
    "─": "m-4.5 0h9",
    "│": "m0-9.5v19",
    "├": "h4.5m-4.5-9.5v19",
    "┤": "h-4.5m4.5-9.5v19",
    "└": "h4.5m-4.5 0v-9.5",
    "┬": "v9.5m-4.5-9.5h9",
    "╌": "m-3.5 0h2.5m2 0h2.5",
    "╭": "m4.5 0q-4.5 0-4.5 4.5v5",
    "╮": "m-4.5 0q4.5 0 4.5 4.5v5",
    "╰": "m4.5 0q-4.5 0-4.5-4.5v-5",
    "╯": "m-4.5 0q4.5 0 4.5-4.5v-5",
}
# The rectangle of each block, as left, top, width and height in parts of its cell.
BLOCKS: dict[str, tuple[float, float, float, float]] = {
    block: (0, 1 - height / 8, 1, height / 8) for height, block in enumerate("▁▂▃▄▅▆▇█", start=1)
}
BLOCKS |= {"━": (0, 0.4, 1, 0.2), "╸": (0, 0.4, 0.5, 0.2), "▊": (0, 0, 0.75, 1)}
SHADES = {"░": ".25", "▒": ".5", "▓": ".75"}
BLOCKS |= dict.fromkeys(SHADES, BLOCKS["█"])
ATTRIBUTES = {1: "bold", 2: "dim", 3: "italic", 4: "underlined", 7: "reversed"}
ENDINGS = {22: {"bold", "dim"}, 23: {"italic"}, 24: {"underlined"}, 27: {"reversed"}}
TEXT_ATTRIBUTES = {
    "bold": ' font-weight="bold"',
    "dim": ' opacity=".62"',
    "italic": ' font-style="italic"',
    "underlined": ' text-decoration="underline"',
}


@dataclass(frozen=True)
class Style:
    foreground: str = FOREGROUND
    background: str = BACKGROUND
    attributes: frozenset[str] = frozenset()

    @property
    def ink(self) -> str:
        return self.background if "reversed" in self.attributes else self.foreground

    @property
    def paper(self) -> str:
        return self.foreground if "reversed" in self.attributes else self.background


@dataclass(frozen=True)
class Cell:
    x: int
    y: int
    width: int
    symbol: str
    style: Style


def indexed(index: int) -> str:
    if index < 16:
        return (NORMAL + BRIGHT)[index]
    if index >= 232:
        return "#" + f"{8 + (index - 232) * 10:02x}" * 3
    return "#" + "".join(f"{(0, 95, 135, 175, 215, 255)[(index - 16) // step % 6]:02x}" for step in (36, 6, 1))


def restyled(style: Style, sequence: str) -> Style:
    codes = (int(code or 0) for code in sequence.split(";"))
    for code in codes:
        if code == 0:
            style = Style()
        elif code in ATTRIBUTES:
            style = replace(style, attributes=style.attributes | {ATTRIBUTES[code]})
        elif code in ENDINGS:
            style = replace(style, attributes=style.attributes - ENDINGS[code])
        elif code // 10 in (3, 9):
            style = replace(style, foreground=colour(code, codes) or FOREGROUND)
        elif code // 10 in (4, 10):
            style = replace(style, background=colour(code, codes) or BACKGROUND)
    return style


def colour(code: int, rest: Iterator[int]) -> str | None:
    if code % 10 < 8:
        return indexed(code % 10 + (8 if code >= 90 else 0))
    if code % 10 == 9:
        return None
    return indexed(next(rest)) if next(rest) == 5 else "#" + "".join(f"{next(rest):02x}" for _ in range(3))


def cells(screen: str) -> Iterator[Cell]:
    style, x, y = Style(), MARGIN, MARGIN
    for sequence, symbol in re.findall(r"\x1b\[([\d;]*)m|(.)", screen, re.DOTALL):
        if not symbol:
            style = restyled(style, sequence)
        elif symbol == "\n":
            x, y = MARGIN, y + CELL_HEIGHT
        else:
            width = CELL_WIDTH * (2 if unicodedata.east_asian_width(symbol) in "WF" else 1)
            yield Cell(x, y, width, symbol, style)
            x += width


def outline(cell: Cell) -> str:
    sizes = zip(BLOCKS[cell.symbol], (CELL_WIDTH, CELL_HEIGHT) * 2, strict=True)
    left, top, width, height = (share * size for share, size in sizes)
    return f"M{cell.x + left:g} {cell.y + top:g}h{width:g}v{height:g}h{-width:g}z"


def shapes(run: list[Cell]) -> Iterator[str]:
    """Draws neighbouring cells of one style."""
    first, style = run[0], run[0].style
    if style.paper != BACKGROUND:
        size = f'width="{sum(cell.width for cell in run)}" height="{CELL_HEIGHT}"'
        yield f'<rect x="{first.x}" y="{first.y}" {size} fill="{style.paper}" shape-rendering="crispEdges"/>'
    faint = TEXT_ATTRIBUTES["dim"] if "dim" in style.attributes else ""
    middle = first.y + CELL_HEIGHT / 2
    if path := "".join(f"M{c.x + CELL_WIDTH / 2} {middle}{STROKES[c.symbol]}" for c in run if c.symbol in STROKES):
        yield f'<path d="{path}" fill="none" stroke="{style.ink}"{faint}/>'
    for block in dict.fromkeys(cell.symbol for cell in run if cell.symbol in BLOCKS):
        path = "".join(outline(cell) for cell in run if cell.symbol == block)
        shade = f' opacity="{SHADES[block]}"' if block in SHADES else faint
        yield f'<path d="{path}" fill="{style.ink}"{shade} shape-rendering="crispEdges"/>'
    pieces = groupby(run, key=lambda cell: cell.symbol != " " and cell.symbol not in {*STROKES, *BLOCKS})
    for letters in (list(piece) for is_word, piece in pieces if is_word):
        # Each letter has its own place, so that columns stay straight in any font.
        # Some converters use only the first place, so each word is an element.
        place = f'x="{" ".join(str(cell.x) for cell in letters)}" y="{first.y + BASELINE}"'
        looks = "".join(look for name, look in TEXT_ATTRIBUTES.items() if name in style.attributes)
        yield f'<text {place} fill="{style.ink}"{looks}>{escape("".join(cell.symbol for cell in letters))}</text>'


def svg(screen: str, columns: int, rows: int) -> str:
    width, height = columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN
    runs = groupby(cells(screen), key=lambda cell: (cell.y, cell.style))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<title>The mcpops console</title>",
        f"<style>text{{font-family:{FONT};font-size:15px}}</style>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        *(shape for _, run in runs for shape in shapes(list(run))),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def words(screen: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", screen)


class Terminal:
    """A tmux server of our own, with a scratch HOME and none of the caller's variables."""

    def __init__(self, home: str) -> None:
        program = shutil.which("tmux") or sys.exit("tmux is missing; install the package tmux")
        self.command = [program, "-u", "-f", "/dev/null", "-S", f"{home}/tmux"]
        self.environment = {"HOME": home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "TZ": "UTC"}

    def tmux(self, *arguments: str) -> str:
        done = subprocess.run([*self.command, *arguments], env=self.environment, capture_output=True, check=False)
        if done.returncode != 0 and arguments != ("kill-server",):
            sys.exit(f"the demo ended early, or tmux failed: {done.stderr.decode().strip()}")
        return done.stdout.decode()

    def wait_for(self, pattern: str) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        previous = ""
        while time.monotonic() < deadline:
            screen = self.tmux("capture-pane", "-p", "-e", "-N")
            # The same twice over, so not caught in the middle of a frame.
            if screen == previous and re.search(pattern, words(screen)):
                return screen
            previous = screen
            time.sleep(0.1)
        sys.exit(f"the screen never showed {pattern!r}:\n{words(previous)}")


def check_anonymous(screen: str, home: str) -> None:
    names = "|".join(re.escape(name) for name in (getpass.getuser(), socket.gethostname()))
    paths = "|".join(re.escape(str(path)) for path in (home, ROOT, "/tmp/", "mcpops-demo-"))
    if found := re.search(rf"\b({names})\b|{paths}", words(screen)):
        sys.exit(f"the screen shows {found.group()!r}, which belongs to this machine; choose another screen")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/mcpops")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/console.svg")
    parser.add_argument("--theme", default="dark")
    parser.add_argument("--size", type=int, nargs=2, default=[120, 36], metavar=("COLUMNS", "ROWS"))
    parser.add_argument("--keys", default="", help="keys to press before the picture is taken, such as 8B")
    parser.add_argument("--until", default="q quit", metavar="REGEX", help="what the screen must show after the keys")
    options = parser.parse_args()
    if not options.binary.is_file():
        sys.exit(f"there is no {options.binary}; run `cargo build`, or give --binary")
    columns, rows = options.size
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal(home)
        demo = ["env", "TERM=xterm-256color", str(options.binary.resolve()), "demo", "--theme", options.theme]
        try:
            terminal.tmux("new-session", "-d", "-c", home, "-x", str(columns), "-y", str(rows), *demo)
            screen = terminal.wait_for(r"(?s)\A(?=.*✖ stuck)(?=.*✖ loop)(?=.*wrong tenant).*q quit")
            if options.keys:
                terminal.tmux("send-keys", "-l", options.keys)
                screen = terminal.wait_for(options.until)
        finally:
            # The demo ends all that it started when its terminal hangs up.
            terminal.tmux("kill-server")
        check_anonymous(screen, home)
    options.output.write_text(svg(screen, columns, rows), encoding="utf-8")


if __name__ == "__main__":
    main()
