"""Names for numbers that every part of inference uses."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

TINY = 1e-300
"""Added to what must not be zero."""
