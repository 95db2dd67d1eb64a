"""A run: its folder, its wiring, and the loops that drive it."""
