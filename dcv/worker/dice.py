"""The class of a generator that models pickled with dcv 0.1.0 hold, so that they still load."""

import numpy as np


class _LentStream(np.random.PCG64):
    pass
