"""Puts each command's own help into the manual, where a page asks for it."""

import subprocess
import sys

import typer.main

from nonmarkov.cli import app

MARK = "<!-- the help of every command -->"


def _help(name):
    text = subprocess.check_output([sys.executable, "-m", "nonmarkov", name, "--help"], text=True)
    return f"### {name}\n\n```text\n{text}```\n"


def on_page_markdown(markdown, **context):
    if MARK not in markdown:
        return markdown
    return markdown.replace(MARK, "\n".join(map(_help, typer.main.get_group(app).commands)))
