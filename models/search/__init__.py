"""The search and cueing observers of Vincent (2015). Start at `model`."""
