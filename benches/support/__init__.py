"""Code shared by the benchmark scripts: timing, reporting, datasets and baselines."""
