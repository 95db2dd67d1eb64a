"""The writer for small models: the model makes choices, and the host renders them."""

from sspe.methods.guided.writer import GuidedWriter

__all__ = ["GuidedWriter"]
