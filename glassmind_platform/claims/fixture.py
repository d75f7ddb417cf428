"""The fixture rule: each finished run of a fixed benchmark is compared with the claim on its own."""

import math
from statistics import NormalDist

from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement


def breaks(claim: Claim, run: Measurement, *, is_thin: bool, lacking: int = 0) -> bool:
    """Whether a run falsifies a claim. A thin one must fail with every missing unit at its best."""
    if run.value is None:
        return False
    if not is_thin:
        return not claim.tolerates(run.value)
    measured_share = run.n / (run.size + lacking)
    return not claim.tolerates(run.value * measured_share + claim.best * (1 - measured_share))


def chance_of_a_noise_trip(claim: Claim, run: Measurement) -> float:
    """The chance that an unchanged agent fails on a fresh sample of this size (normal approximation)."""
    if run.value is None:
        return 0.0
    share = claim.scaled(run.value)
    spread = math.sqrt(share * (1 - share) / run.n)
    return NormalDist(share, spread).cdf(claim.scaled(claim.limit)) if spread else 0.0
