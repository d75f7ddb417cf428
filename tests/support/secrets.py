"""A made-up secret, in every place of a session that can hold one."""

from support.lake import Lab, claim_block
from support.receipts import Script

# Every secret holds this word, and nothing else does.
MARK = "FAKE"
SHAPED = "tvly-" + MARK + "0" * 28


def files_with_a_secret(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and MARK.encode() in path.read_bytes()]


def raw_session(day, success):
    """As a writer with no redactor leaves it."""
    profile = {
        "model": f"m{day}",
        "api_key": f"{MARK}-{day}",
        "credentials": {"user": f"{MARK}-{day}"},
        "header": {"name": "X-Api-Key", "value": f"{MARK}-{day}"},
        "note": f"{'x' * 60} {SHAPED}{day}",
        "ticket": f"ACME-{MARK}{day}",
        "patient_id": f"{MARK}-{day}",
        "cache_key": f"kept-{day}",
        "max_tokens": 4096 + day,
    }
    script = Script(f"day{day}", day=day)
    producers = dict.fromkeys(("forecast", "action", "afterstate"), "agent")
    opening = {"profile": profile, "suite": {"name": "corridor"}, "producers": producers}
    script.add("session_open", opening | {"scope": {"password": f"{MARK}-here"}})
    call = {"tool": "pay", "cvv": f"{MARK}1", "url": f"https://x.test/?key={MARK}0000"}
    expected = {"path": "/after/password", "op": "eq", "value": f"{MARK}-expected"}
    forecast = {"observation": {"otp": MARK}, "selected_candidate": call, "expected_effect": expected}
    root = script.add("forecast", forecast, "e1", 0)
    script.add("decision", {"blocked": [{"candidate": "a", "learned_in": {"password": MARK}}]}, "e1", 0)
    rollouts = [{"probability_ppm": 10**6, "states": [{"credentials": {"user": MARK}}]}]
    dream = {"epistemic_status": "imagined_only", "causal_evidence": False, "rollouts": rollouts}
    script.add("dream", dream, "e1", 0)
    action = script.add("action", {"commitment_sha256": root, "requested_action": call}, "e1", 0)
    script.add("afterstate", {"action_sha256": action, "sealed_afterstate": {"password": MARK}}, "e1", 0)
    statements = [{"field": "after.password", "value": f"{MARK}-said", "text": f"I saw {MARK}-said"}]
    script.add("projection", {"causal_root": root, "channel": "chat", "statements": statements}, "e1", 0)
    script.add("outcome", {"scores": {"success": success, "leaked_password": 0.25}}, "e1")
    return script.close()


def raw_lab(folder, *blocks):
    # The second pattern matches inside nearly every digest and signature.
    rules = "[redaction]\npatterns = ['ACME-\\w+', '[a-f]\\d[a-f]']\nkeys = ['patient_id']"
    return Lab(folder).configure(rules, *blocks, claim_block(rule="fixture", min_n=1))
