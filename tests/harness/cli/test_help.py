"""Conventions that the `--help` of every command follows."""

import re

import pytest
from typer.testing import CliRunner

from harness.cli import COMMANDS, build_app


def render_help(command):
    result = CliRunner().invoke(build_app(), [*command.split(), "--help"], terminal_width=78)
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("group", ["", "datasets"])
def test_command_summaries_are_not_truncated(group):
    assert "..." not in render_help(group).partition("Commands:")[2]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_named_values_and_one_notation_for_defaults(command):
    help_text = " ".join(render_help(command).split())
    assert f"harness {command} " in help_text.partition("Example")[2]
    assert not re.search(r"<(str|int|float|path)", help_text.partition("Options:")[2])
    assert not re.search(r"Default:|\((the )?default\)", help_text)
