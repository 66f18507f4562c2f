"""From a problem to draws: its PyMC model, compiled and sampled. Start at `sampler`."""
