"""What a search observer makes of a display. The PyMC graph and the general integrals share these lines."""
