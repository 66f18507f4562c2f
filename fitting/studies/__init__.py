"""Work with many fits: comparison, recovery and power."""
