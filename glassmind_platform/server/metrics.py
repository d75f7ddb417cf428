"""The claims and the service's own state, for Prometheus. What was not measured has no sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Final, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from glassmind_platform.queries.standing import Standing
from glassmind_platform.queries.status import ClaimState
from glassmind_platform.server.judge import Judge

MEDIA_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"
_LABELS: Final = ["agent", "claim", "suite"]
_FIGURES: Final = {
    "measured_value": "The claim's figure, as `glassmind status` shows it.",
    "threshold": "What the claim asks of that figure.",
    "n": "The units that the figure rests on.",
}


def exposition(standing: Standing, taken: Mapping[str, int], judge: Judge) -> bytes:
    return generate_latest(_Figures(standing, taken, judge))


@dataclass(frozen=True)
class _Figures:
    standing: Standing
    taken: Mapping[str, int]
    judge: Judge

    def collect(self) -> Iterator[Metric]:
        statuses = (each.status for each in self.standing.agents.values())
        claims = [([each.agent, claim.id, claim.suite], claim) for each in statuses for claim in each.claims]
        states = GaugeMetricFamily(
            "glassmind_claim_state", "1 for the claim's state, 0 for the others.", labels=[*_LABELS, "state"]
        )
        for labels, claim in claims:
            for state in get_args(ClaimState):
                states.add_metric([*labels, state], claim.state == state)
        yield states
        for name, meaning in _FIGURES.items():
            figures = GaugeMetricFamily(f"glassmind_claim_{name}", meaning, labels=_LABELS)
            for labels, claim in claims:
                if (value := getattr(claim, name)) is not None:
                    figures.add_metric(labels, value)
            yield figures
        taken = CounterMetricFamily("glassmind_acknowledged", "Since the start, copies too.", labels=["kind"])
        for kind in ("spans", "scores", "receipts"):
            taken.add_metric([kind], self.taken[kind])
        yield taken
        yield GaugeMetricFamily(
            "glassmind_backlog", "What waited when it was last counted.", self.judge.backlog
        )
        yield GaugeMetricFamily("glassmind_judging", "0 while runs fail.", self.judge.problem is None)
