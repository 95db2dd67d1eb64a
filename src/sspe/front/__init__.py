"""The command, the Python calls and the report. They show and parse, and decide nothing."""
