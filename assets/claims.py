"""An asset for each declared claim, and one for the workspace that declares them.

No run materializes these. Each has one check, and is shown as `orchestration/status.py` finds it.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple, get_args

import dagster as dg

from glassmind_platform.judging.slices import describe_where
from glassmind_platform.queries.status import AgentStatus, ClaimState, ClaimStatus
from glassmind_platform.redaction.showing import shown_name
from glassmind_platform.report.summary import headline
from glassmind_platform.text import count_of, figure, interval, markdown_block, markdown_text, printable
from glassmind_platform.views.decisions import CLAIM_EVALUATIONS
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.links import claim_url, page_url

LOCATION: Final = "glassmind"
SNAPSHOT_JOB: Final = "glassmind_snapshot"
RECOVER_JOB: Final = "glassmind_recover"
CLAIMS_PREFIX: Final = "glassmind_claims"
_WORKSPACE: Final = dg.AssetCheckKey(dg.AssetKey("workspace"), "can_be_read")

_RED, _AMBER = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN
_SLASH: Final = "\N{DIVISION SLASH}"
_UNFIT_FOR_A_KEY: Final = rf'[\\%"*{_SLASH}]|^[. ]+| $'
"""Dagster's UI puts keys into addresses and selections, and joins their parts with slashes."""
_LONGEST_NAME: Final = 80
_WAY_BACK: Final = (
    f"The job {RECOVER_JOB} measures again, and signs the claim if the evidence meets it. "
    f"{SNAPSHOT_JOB} does so on the evidence at hand."
)

Finding = dg.AssetCheckEvaluation
"""How one of these assets stands now."""


class Declared(NamedTuple):
    """A claim, as far as the graph needs it. Secrets are taken out."""

    agent: str
    id: str
    text: str

    @property
    def group(self) -> str:
        """Dagster allows only these characters. Agents that they cannot tell apart share a group."""
        return f"claims/{'_'.join(re.findall('[A-Za-z0-9]+', self.agent)) or 'others'}"


def declared_in(workspace: Workspace) -> tuple[Declared, ...]:
    return tuple(
        Declared(shown_name(each.agent), shown_name(each.claim_id), each.claim_text)
        for each in workspace.settings().claims
    )


def check_of(agent: str, claim_id: str) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(dg.AssetKey([CLAIMS_PREFIX, _key_part(agent), _key_part(claim_id)]), "is_live")


def status_specs(claims: Sequence[Declared]) -> tuple[list[dg.AssetSpec], list[dg.AssetCheckSpec]]:
    described = "`glassmind.toml` and the lake. While this is red, nothing is judged."
    assets = [dg.AssetSpec(_WORKSPACE.asset_key, description=described, group_name="evidence")]
    promises = {_WORKSPACE: "Checks that the config is valid, and that the lake can be read."}
    for claim in claims:
        check = check_of(claim.agent, claim.id)
        promises[check] = "Red when the claim is falsified, and amber when it is stale or unsupported."
        assets.append(
            dg.AssetSpec(
                check.asset_key,
                deps=[CLAIM_EVALUATIONS.table.name],
                description=f"{_as_text(claim.agent)} claims: {_as_text(claim.text)}",
                group_name=claim.group,
            )
        )
    return assets, [
        dg.AssetCheckSpec(check.name, asset=check.asset_key, description=promise)
        for check, promise in promises.items()
    ]


def findings_of(workspace: Workspace, agents: Sequence[AgentStatus]) -> list[Finding]:
    states = [claim.state for agent in agents for claim in agent.claims]
    counts = {f"claims {state}": states.count(state) for state in get_args(ClaimState)}
    page = dg.MetadataValue.url(page_url(workspace))
    metadata = {"state": "readable", "claims": headline(agents), "page": page, **counts}
    return [
        _finding(_WORKSPACE, None, "The config and the lake can be read.", metadata),
        *(_of_claim(workspace, shown_name(each.agent), claim) for each in agents for claim in each.claims),
    ]


def findings_when_unreadable(cause: str, claims: Iterable[Declared]) -> list[Finding]:
    unknown = f"Nothing is judged while the workspace cannot be read: {printable(' '.join(cause.split()))}"
    said, metadata = f"**Unknown.** {markdown_text(unknown)}", {"state": "unknown", "reason": unknown}
    return [
        _finding(_WORKSPACE, _RED, markdown_block(cause), metadata | {"state": "unreadable"}),
        *(_finding(check_of(each.agent, each.id), _AMBER, said, metadata) for each in claims),
    ]


def _of_claim(workspace: Workspace, agent: str, claim: ClaimStatus) -> Finding:
    name, is_live = shown_name(claim.id), claim.state == "live"
    page = claim_url(workspace, agent, name)
    measured = "not measured"
    if claim.measured_value is not None:
        bounds = f", 95% interval {interval(*claim.interval)}" if claim.interval else ""
        measured = f"{figure(claim.measured_value)} (n = {count_of(claim.n, claim.n_missing)}{bounds})"
    metadata = {
        "state": claim.state,
        "reason": printable(claim.reason),
        "warning": claim.warning and printable(claim.warning),
        "weak where": printable("; ".join(describe_where(each.where) for each in claim.weak_slices)) or None,
        "page": dg.MetadataValue.url(page),
        "asserts": printable(f"{claim.asserts} on {claim.suite}"),
        "measured": measured,
        "measured at": claim.measured_at and dg.MetadataValue.timestamp(claim.measured_at.timestamp()),
        "value": claim.measured_value,
        "way back": None if is_live else _WAY_BACK,
        "recover": None if is_live else dg.MetadataValue.job(RECOVER_JOB, LOCATION),
    }
    return _finding(
        check_of(agent, name),
        None if is_live else _RED if claim.state == "falsified" else _AMBER,
        f"**{claim.state.capitalize()}:** {markdown_text(claim.reason)}. [Open its page](<{page}>)",
        {label: value for label, value in metadata.items() if value is not None},
    )


def _finding(
    check: dg.AssetCheckKey, severity: dg.AssetCheckSeverity | None, said: str, metadata: dict[str, Any]
) -> Finding:
    """Without a severity, all is well."""
    return Finding(
        check.asset_key, check.name, severity is None, metadata, severity=severity or _RED, description=said
    )


def _key_part(name: str) -> str:
    """A name that lost something gets a digest, so that it stays apart from every other."""
    fitted = re.sub(_UNFIT_FOR_A_KEY, "_", printable(name))[:_LONGEST_NAME]
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return (name if fitted == name else f"{fitted}~{digest[:6]}").replace("/", _SLASH)


def _as_text(text: str) -> str:
    """Not with backslashes, since Dagster's catalog shows a description's Markdown as it is written."""
    return text if markdown_text(text) == text else "`" + printable(text).replace("`", "'") + "`"
