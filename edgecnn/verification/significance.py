"""Statistical significance: whether a few images could have given a result by chance."""

import math


def at_most(count: int, trials: int, rate: float) -> float:
    """The probability of `count` successes or fewer."""
    if count >= trials or rate <= 0:
        return float(count >= 0)
    if rate >= 1:
        return 0.0
    whole, odds = math.lgamma(trials + 1) + trials * math.log1p(-rate), math.log(rate / (1 - rate))
    return sum(
        math.exp(whole + k * odds - math.lgamma(k + 1) - math.lgamma(trials - k + 1))
        for k in range(count + 1)
    )


def sign_test(wins: int, losses: int, images: int, chance: float) -> bool:
    """Whether a fair coin would give so many wins that rarely. Winning every image is enough."""
    return wins == images or at_most(losses, wins + losses, 0.5) <= chance
