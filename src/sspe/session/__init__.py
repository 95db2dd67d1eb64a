"""The one place that opens a run and wires it up."""
