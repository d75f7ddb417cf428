"""All that `status` and `can` need, read once and good until the lake, the config or the time moves on."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from glassmind_platform.config.model import is_bucket
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.judging.slices import seen_slices
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.queries.can import SelfKnowledge
from glassmind_platform.queries.status import AgentStatus, current_state, status_of
from glassmind_platform.redaction.showing import shown
from glassmind_platform.review.evidence import LakeEvidence, scores_by_agent
from glassmind_platform.workspace import Workspace

_GOOD_FOR_SECONDS: Final = 60
_GOOD_IN_A_BUCKET: Final = 10

Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class Standing:
    agents: dict[str, SelfKnowledge]
    stamps: dict[Path, Stamp]
    good_until: float

    @property
    def is_current(self) -> bool:
        is_unchanged = all(stamp_of(path) == stamp for path, stamp in self.stamps.items())
        return is_unchanged and time.time() < self.good_until


def stamp_of(path: Path) -> Stamp:
    with suppress(OSError):
        status = path.stat()
        return status.st_ctime_ns, status.st_size
    return None


def config_stamp(home: Path) -> dict[Path, Stamp]:
    return {home / CONFIG_NAME: stamp_of(home / CONFIG_NAME)}


def log_stamp(workspace: Workspace) -> dict[Path, Stamp]:
    """Each commit adds a file to this folder. A bucket has nothing as cheap to look at."""
    folder = Path(workspace.store.root, AUDIT_EVENTS.name, "_delta_log")
    return {} if is_bucket(workspace.store.root) else {folder: stamp_of(folder)}


def read_standing(workspace: Workspace, config: dict[Path, Stamp]) -> Standing:
    """`config` is its stamp from before the workspace was opened. Secrets are taken out."""
    stamps = config | log_stamp(workspace)
    state, evidence, agents = current_state(workspace), LakeEvidence(workspace), {}
    scored = scores_by_agent(workspace)
    for name in state.agent_names():
        status, agent = status_of(workspace, state, name), state.agent(name)
        scores = scored.get(name, [])
        live = (agent.records[each.id] for each in status.claims if each.state == "live")
        seen = {
            each.terms.claim_id: seen_slices(each, agent.timeline(each.terms.suite), evidence, scores)
            for each in live
        }
        agents[name] = SelfKnowledge(shown(status), seen, scores)
    return Standing(agents, stamps, good_until(workspace, [each.status for each in agents.values()]))


def good_until(workspace: Workspace, agents: Sequence[AgentStatus]) -> float:
    """When the mere passing of time calls for another look."""
    lifetime = _GOOD_IN_A_BUCKET if is_bucket(workspace.store.root) else _GOOD_FOR_SECONDS
    claims = (claim for each in agents for claim in each.claims if claim.state == "live")
    horizons = [claim.expires_at.timestamp() for claim in claims if claim.expires_at]
    return min([time.time() + lifetime, *horizons])
