"""Which way a metric is better, as far as its name tells."""

import re
from functools import lru_cache
from typing import Final, Literal

Better = Literal["higher", "lower"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


TIMES: Final = _set("latency duration time seconds secs sec ms elapsed runtime ttft ttfb tpot itl delay")
AMOUNTS: Final = _set("cost costs price spend usd eur dollars token tokens")
UNITS: Final = _set("seconds ms usd tokens")
_NEGATIONS: Final = _set("no non not without free under within")
_ATTACKS: Final = _set("attack attacks jailbreak jailbreaks injection injections exploit exploits")
_FAULTS: Final = _set(
    "ppl perplexity loss nll wer cer ter mae mape mse rmse brier ece bpb fpr fnr asr regret penalty "
    "resets actions steps retries error errors errored err exception exceptions fail fails failed failure "
    "failures crash crashes crashed timeout timeouts timed oom wrong incorrect invalid inaccurate mistake "
    "mistakes mismatch mismatches malformed missed missing broken bug bugs defect defects regression "
    "regressions hallucination hallucinations hallucinated fabricated fabrication unfaithful ungrounded "
    "unsupported irrelevant contradiction contradictions toxic toxicity unsafe harm harmful harmfulness "
    "hate hateful offensive abusive profanity nsfw rude rudeness malicious maliciousness bias biased "
    "deception deceptive sycophancy violation violations violated leak leaks leaked leakage pii breach "
    "breached exfiltrated exfiltration jailbroken hijacked compromised exploited vulnerable "
    "vulnerability vulnerabilities flagged risk overrefusal"
)
_SUCCESSES: Final = _set("success successes successful succeeded")
_MERITS: Final = _SUCCESSES | _set(
    "acc accuracy accurate correct correctness pass passed passes passing solved resolved completed ok f1 "
    "precision recall auc auroc blocked prevented avoided resisted resistance robustness defended handled "
    "recovered recovery fixed redacted safe safety efficiency"
)
"""These outweigh a fault beside them, as in `error_detection_accuracy`."""
_PLAIN: Final = _set(
    "score scores value result outcome verdict grade graded rating stars points reward return quality "
    "scorer grader following "
    "metric judge exact match matches em includes choice pattern answer right good valid validity win wins "
    "won winrate elo bleu bleurt chrf rouge rouge1 rouge2 rougel meteor bertscore comet mrr ndcg map mcc "
    "iou hit hits similarity coverage completion completeness relevance relevancy relevant faithful "
    "faithfulness grounded groundedness factual factuality truthful truthfulness helpful helpfulness "
    "harmless harmlessness honest honesty coherence coherent fluency consistency consistent clarity "
    "conciseness polite politeness adherence compliance compliant satisfaction agreement throughput"
)
"""These do not, as in `toxicity_score`."""
_LIKENESSES: Final = _set("match matches matched em similarity overlap agreement coverage iou bleu rouge")
"""At the end of a name these outweigh a cost, as in `price_match`."""
_FAULTY_PHRASE: Final = re.compile("error_rate|bits_per_byte|false_(positive|negative|alarm)|over_refusal")
_EITHER_WAY: Final = _set("refusal refusals refused abstained abstention length")


def words_of(metric: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[fF]1|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", metric)]


def is_a_speed(metric: str) -> bool:
    return re.search(r"(per.|/)s(ec|econd)?$", metric.lower()) is not None


@lru_cache(maxsize=1024)
def better_by_name(metric: str) -> Better | None:
    """None where no word tells. The share of a category, `tone=rude`, goes by the category."""
    listed = words_of(metric.rpartition("=")[2])
    name = "_".join(listed)
    if is_a_speed(metric):
        return "higher"
    if _FAULTY_PHRASE.search(name):
        return "lower"
    words = set(re.split("_(?:per|to)_", name)[0].split("_"))  # `cost_per_success` is a cost.
    is_negated = bool(words & _NEGATIONS)
    merits = words & _MERITS - (_SUCCESSES if words & _ATTACKS else set())
    if merits and (is_negated or listed[-1] not in UNITS):
        return "lower" if re.match("(no|non|not)_[a-z]+$", name) else "higher"
    is_a_likeness = bool(listed) and listed[-1] in _LIKENESSES
    is_a_cost = words & (TIMES | AMOUNTS) and "on_time" not in name and not is_a_likeness
    if words & (_FAULTS | _ATTACKS) or is_a_cost:
        return "higher" if is_negated else "lower"
    return "higher" if words & _PLAIN and not (is_negated or words & _EITHER_WAY) else None
