"""BFCL multi-turn: tool calls on the official back ends."""
