"""What the profiler and the benchmarks share: problems, inputs, peers, plans and the check."""
