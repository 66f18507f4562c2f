"""Exact answers for yes/no and localisation with normal noise, and the tables that make them quick."""
