"""Dayan's sequential observer: its simulators, and the emulated density of a choice and its time."""
