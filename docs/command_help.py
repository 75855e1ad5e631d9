"""A MkDocs hook that puts each command's `--help` into the reference."""

import argparse
import functools
import re

from mkdocs.structure.pages import Page

from cnntrans_tf.cli.arguments import build_parser


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.src_uri != "reference/commands.md":
        return markdown
    before, after = re.split("<!--.*-->", markdown)
    (commands,) = (action.choices for action in build_parser()._actions if action.dest == "command")
    sections = []
    for name, parser in commands.items():
        parser.formatter_class = functools.partial(argparse.HelpFormatter, width=84)
        sections.append(f"## {name}\n\n```text\n{parser.format_help()}```\n")
    return before + "\n".join(sections) + after
