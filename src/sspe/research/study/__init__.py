"""`sspe bench`: several methods on one stream, with the same tasks."""
