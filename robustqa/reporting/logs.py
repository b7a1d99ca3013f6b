"""Keeps users' text from being obeyed when a report is printed in a CI job's log."""

import re

# GitHub obeys a line that opens with "::", and "##[" anywhere. Azure Pipelines obeys "##vso[".
_COMMAND = re.compile(r"(?m)^((?:[^\S\n]|\x1b\[[\d;]*m)*:)(?=:)|(#)(?=#(?:vso)?\[)")


def defused(text: str) -> str:
    return _COMMAND.sub(r"\g<0>\\", text)
