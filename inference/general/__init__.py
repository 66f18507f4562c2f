"""Answers for any search observer, by quadrature or quasi-random draws, and the grids that make them quick."""
