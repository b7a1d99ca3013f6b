"""The credit that an item keeps against every attack at once."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def lowest_credits(rows: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The minimum within each draw, so that more draws do not lower it. Every array is [draw, item].

    An array with fewer draws is repeated until all end together, so each of its draws counts equally.
    """
    count = math.lcm(*map(len, rows))
    lowest = np.ones((count, rows[0].shape[1]))
    for credits in rows:
        np.minimum(lowest, np.tile(credits, (count // len(credits), 1)), out=lowest)
    return lowest
