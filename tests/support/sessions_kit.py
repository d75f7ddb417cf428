"""Sessions with planners, critics, revisions and reflections, written without the product's recorder."""

from support.receipts import CORE_PRODUCERS, Script, cell_is

PLANNED = CORE_PRODUCERS | {"decision": "planner", "attestation": "critic", "revision": "agent"}
MOVES_ON = {"path": "/after/cell", "op": "gt", "ref": "/before/cell"}
LEARNS = {"program_decision": "cancel", "belief_before": "dry", "belief_after": "icy"}
SHRUGS = {"program_decision": "continue", "belief_before": "dry", "belief_after": "dry"}


def step(
    script,
    turn,
    *,
    episode="e1",
    at=None,
    lands=None,
    expects=None,
    move="right",
    option=None,
    decision=None,
    attestation=None,
    action=None,
    revision=None,
    sealed=True,
    **forecast,
):
    """By default a step from cell `turn` to the next, as forecast. Returns the receipts' ids by kind."""
    at = turn if at is None else at
    place, named = (episode, turn), {"option_id": option} if option else {}
    expected = cell_is(at + 1 if expects is None else expects)
    body = {"observation": {"cell": at}, "selected_candidate": move, "expected_effect": expected}
    ids = {"forecast": script.add("forecast", body | named | forecast, *place)}
    cites = {"commitment_sha256": ids["forecast"]}
    if decision is not None:
        script.add("decision", decision, *place, source="planner")
    if attestation is not None:
        script.add("attestation", cites | attestation, *place, source="critic")
    ids["action"] = script.add("action", cites | named | {"requested_action": move} | (action or {}), *place)
    if sealed:
        after = {
            "action_sha256": ids["action"],
            "sealed_afterstate": {"cell": at + 1 if lands is None else lands},
        }
        ids["afterstate"] = script.add("afterstate", after, *place)
    if revision is not None:
        ids["revision"] = script.add("revision", revision, *place)
    return ids


def option_step(script, turn, *, decision=(), attestation=(), **rest):
    """A step with all seven links, unless the arguments break one."""
    ranked = {"ranking": ["right", "wait"], "ranking_without_option": ["wait"], "option_candidate": "right"}
    usual = {"expected_progress_predicate": MOVES_ON, "revision": {"program_decision": "continue"}}
    return step(
        script,
        turn,
        option="o1",
        decision={
            key: value
            for key, value in (ranked | {"option_id": "o1"} | dict(decision)).items()
            if value is not ...
        },
        attestation=None
        if attestation is None
        else {"accepted": True, "option_id": "o1"} | dict(attestation),
        **usual | rest,
    )


def plain_planned_step(script, turn, **rest):
    """The planner and the critic speak, and there is no option."""
    ranked = {"ranking": ["right"], "ranking_without_option": ["right"]}
    rest = {"revision": {"program_decision": "continue"}} | rest
    return step(script, turn, decision=ranked, attestation={"accepted": True}, **rest)


def played(*steps, name="s1", score=1, close=True, **opening):
    """One episode, with a turn for each dict of `step`'s arguments."""
    script = Script(name).open(**opening)
    for turn, arguments in enumerate(steps):
        step(script, turn, **arguments)
    if score is not None:
        script.scores([score])
    return script.close() if close else script


def head(lens="task", **slots):
    usual = {
        "goal": "reach the far door",
        "belief_about_task": "the corridor is straight",
        "belief_about_self": "knows the map",
        "uncertainty": 0.2,
        "planned_next": "walk right",
    }
    return {key: value for key, value in ({"lens": lens} | usual | slots).items() if value is not ...}
