"""A run's versions: naming, comparing, restoring and exporting them."""
