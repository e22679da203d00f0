"""Writes docs/reference/commands.md from the commands' own help. `make docs` runs it."""

from collections import Counter
from datetime import datetime
from enum import EnumType
from pathlib import Path
from typing import get_args

import typer.main

from kdscdc.cli.main import PANELS, build_app
from tests.manual.markdown import DOCS

PAGE = DOCS / "reference" / "commands.md"
INTRODUCTION = """\
<!-- `make docs` writes this page from the commands' help. Edit that instead. -->

# Commands

Run them in your project's folder. They find the warehouse through `KDSCDC_DATABASE_URL`, or else take that of a
`kdscdc up` which runs in the same folder. `kdscdc COMMAND --help` shows what this page shows.

Many commands share these options, which their headings name:
"""
VALUES = {int: "N", datetime: "DATE", Path: "FILE"}
COMMON_FROM = 5


def commands_of(name):
    """By the words that call them: the command of this name, or each command of the group of this name."""
    command = typer.main.get_command(build_app(name)).commands[name]
    if not hasattr(command, "commands"):
        return {name: command}
    return {f"{name} {word}": each for word, each in command.commands.items()}


def is_option(parameter):
    return parameter.param_type_name == "option"


def _type(parameter):
    """Of one value, if it takes several."""
    annotation = parameter.type_descriptor.annotation
    return next(iter(get_args(annotation)), annotation)


def _value(parameter):
    if parameter.metavar:
        return parameter.metavar.strip("[].")
    if is_option(parameter) and _type(parameter) in VALUES:
        return VALUES[_type(parameter)]
    return parameter.opts[0].lstrip("-").replace("-", "_").upper()


def _spelling(parameter):
    if not is_option(parameter):
        return f"`{_value(parameter)}`"
    value = "" if parameter.is_flag else f" {_value(parameter)}"
    return ", ".join(f"`{flag}{value}`" for flag in (*parameter.opts, *parameter.secondary_opts))


def _meaning(parameter):
    sentences = [parameter.help or ""]
    if isinstance(choices := _type(parameter), EnumType):
        sentences.append(f"One of {', '.join(f'`{each}`' for each in choices)}.")
    if is_option(parameter) and parameter.required:
        sentences.append("Required.")
    elif parameter.default is True:
        sentences.append("On by default.")
    elif parameter.default:
        sentences.append(f"By default {parameter.default}.")
    return " ".join(sentences).replace("*", r"\*")


def _option_line(parameter):
    return f"- {_spelling(parameter)}: {_meaning(parameter)}"


def _common_lines(commands):
    """The options that many commands have in the same words: each one's most usual line, with its flag."""
    counts = Counter((each.opts[0], _option_line(each)) for command in commands for each in command.params)
    usual = {}
    for (flag, line), count in counts.most_common():
        if count >= COMMON_FROM:
            usual.setdefault(flag, line)
    return {line: flag for flag, line in usual.items()}


def _arguments(command):
    parts = []
    for parameter in command.params:
        if not is_option(parameter):
            value = _value(parameter) + ("..." if parameter.nargs == -1 else "")
            parts.append(value if parameter.required else f"[{value}]")
    return parts


def _section(words, command, common):
    lines = [_option_line(parameter) for parameter in command.params]
    flags = [f"[{common[line]}]" for line in lines if line in common]
    usage = " ".join(["kdscdc", words, *_arguments(command), *flags])
    own = "\n".join(line for line in lines if line not in common)
    return "\n\n".join(filter(None, [f"### `{usage}`", " ".join(command.help.split()), own])) + "\n"


def render():
    panels = {
        panel: {words: command for each in listed for words, command in commands_of(each.name).items()}
        for panel, listed in PANELS.items()
    }
    common = _common_lines(command for commands in panels.values() for command in commands.values())
    sections = [INTRODUCTION, "\n".join(common) + "\n"]
    for panel, commands in panels.items():
        sections += [f"## {panel}\n", *(_section(words, command, common) for words, command in commands.items())]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
