"""Where and how a network runs: weights, devices, threads, ranks, and the runner."""
