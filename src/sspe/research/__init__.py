"""The simulator, the benchmarks and the studies."""
