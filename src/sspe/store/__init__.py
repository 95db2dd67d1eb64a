"""The journal, the run folder and migrations."""
