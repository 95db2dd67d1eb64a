"""A run that applications report to while it learns: what `Live` and the server share."""
