#!/usr/bin/env python3
"""Types the guide's commands in the real `mcpops demo --shell`, and redraws each picture where its page shows it."""

import argparse
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from screenshot import ROOT, Terminal, check_anonymous, svg

GUIDE = ROOT / "docs/guide"
COLUMNS, ROWS = 100, 24
PROMPT = r"demo\$\s*\Z"


@dataclass(frozen=True)
class Picture:
    # Each pair is what the screen must show, and the keys to press then.
    presses: list[tuple[str, str]]
    until: str
    command: str = "mcpops"


PICTURES = {
    "loop.svg": Picture([("▶ prices", "\r")], "first sign of trouble"),
    "stuck.svg": Picture([], r"(?s)1 problem.*▶ mockups .*✖ stuck"),
    "spending.svg": Picture([("triage", "8")], "daily"),
    "fleet.svg": Picture([], r"(?s)worker-2 .*✖ stuck.*rejects an image in every", "mcpops --fleet"),
}


def steps(page: str) -> Iterator[str | Path]:
    """A page's commands, as tests/cli/guide/page.rs reads them, and its pictures."""
    for language, block, picture in re.findall(r"```(\w+)\n(.*?)```|!\[.*?\]\((.*?)\)", page, re.DOTALL):
        if picture in PICTURES:
            yield GUIDE / picture
        elif language == "console":
            yield from re.findall(r"(?m)^\$ (.*)", block)
        elif language == "sh" and not block.startswith("# With a real agent"):
            yield block.rstrip()


def paste(terminal: Terminal, command: str) -> None:
    terminal.tmux("send-keys", "C-l")
    terminal.wait_for(r"\A" + PROMPT)
    terminal.tmux("set-buffer", command)
    terminal.tmux("paste-buffer", "-p")
    terminal.tmux("send-keys", "Enter")


def run(terminal: Terminal, command: str) -> None:
    paste(terminal, command)
    terminal.wait_for(r"\n" + PROMPT)
    if "demo-agent mockups" in command:
        # It runs in the background, and the next command needs its page.
        paste(terminal, "until grep -qs Acknowledge ~/pages.txt; do sleep 0.1; done")
        terminal.wait_for(r"\n" + PROMPT)


def take(terminal: Terminal, picture: Picture) -> str:
    paste(terminal, f"{picture.command} --theme dark")
    for pattern, keys in picture.presses:
        terminal.wait_for(pattern)
        terminal.tmux("send-keys", "-l", keys)
    screen = terminal.wait_for(picture.until)
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for(r"\n" + PROMPT)
    return screen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/mcpops")
    binary = str(parser.parse_args().binary.resolve())
    opening, *rest = (step for page in sorted(GUIDE.glob("*.md")) for step in steps(page.read_text(encoding="utf-8")))
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal(home)
        demo = ["env", "TERM=xterm-256color", binary, *str(opening).split()[1:]]
        try:
            terminal.tmux("new-session", "-d", "-c", home, "-x", str(COLUMNS), "-y", str(ROWS), *demo)
            terminal.wait_for(PROMPT)
            for step in rest:
                if isinstance(step, Path):
                    screen = take(terminal, PICTURES[step.name])
                    check_anonymous(screen, home)
                    step.write_text(svg(screen, COLUMNS, ROWS), encoding="utf-8")
                elif step not in ("mcpops", "mcpops --fleet"):
                    run(terminal, step)
        finally:
            # The demo ends all that it started when its terminal hangs up.
            terminal.tmux("kill-server")


if __name__ == "__main__":
    main()
