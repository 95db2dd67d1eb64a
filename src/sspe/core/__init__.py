"""Data and the rules that decide. Nothing here reaches a model, a disk or a clock."""
