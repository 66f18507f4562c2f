"""The load and flanker observers of Dayan (2008). Start at `model`."""
