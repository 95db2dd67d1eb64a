"""The files of a run's folder, beside its skill."""

FILE_NAME = "journal.sqlite"
LOCK = "run.lock"
REPORTED_FILES = "reported-files"
UNWRITTEN = ".unwritten"  # exists from just before a seal until its skill is in the folder
EDITED_DURING = "edited-during-"  # and an entry's number: a hand edit that its step overtook
