"""Commands."""

COMMANDS: list = []
