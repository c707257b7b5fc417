"""From the distances of good examples, each held out, to the probability that an image is not one of their kind.

It is plain arithmetic, which serves NumPy here and a traced graph in training.
"""

import math
from typing import Any

FALSE_ALARMS = 0.05
"""The share of good images that is meant to pass 0.5."""
EVEN_ODDS = math.log((1 - FALSE_ALARMS) / FALSE_ALARMS)
PRIOR_EXAMPLES = 2
"""How many examples a usual spread counts for."""


def margin(count: Any, squares: Any, usual_spread: float) -> Any:
    """How far above the mean of `count` log distances a new one lies in `FALSE_ALARMS` of cases.

    `squares` is the sum of their squared deviations. This is Student's prediction bound, by its series in 1 / freedom.
    """
    freedom = count - 1 + PRIOR_EXAMPLES
    variance = (squares + PRIOR_EXAMPLES * usual_spread**2) / freedom
    return (1.645 + 1.524 / freedom + 1.42 / freedom**2) * (variance * (1 + 1 / count)) ** 0.5
