"""The demo's three acts. Every figure in them comes from the runs themselves."""

import math
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, Final

from glassmind_platform.claims.drafting import Draft
from glassmind_platform.claims.measuring import wilson_interval
from glassmind_platform.cli.init import make_workspace
from glassmind_platform.cli.options import open_workspace
from glassmind_platform.cli.output import say
from glassmind_platform.cli.run import run_job
from glassmind_platform.cli.show_checkpoints import show_diff
from glassmind_platform.cli.show_claims import show_why
from glassmind_platform.cli.show_run import show_run
from glassmind_platform.engine.outcome import RunReport
from glassmind_platform.extensions.demo.walkers import AGENT, SUITE, Walker, play
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.ingest.files import Source
from glassmind_platform.queries.checkpoints import diff_checkpoints
from glassmind_platform.queries.why import explain_claim

_EPISODES: Final = 200
_SLIPPERY: Final = 1 / 3
_NEXT_STEPS: Final = {
    "glassmind why reaches-goal": "the evidence behind a claim",
    "glassmind selfmodel list": "the checkpoints",
    "glassmind report": "all of it as one HTML page",
    "glassmind ui": "the lineage, in Dagster",
    "glassmind verify": "recompute every proof",
    "glassmind query 'SELECT * FROM measurements'": "any table, in SQL",
}


def tell_story(home: Path, seed: int) -> dict[str, Any]:
    make_workspace(home)
    inbox, sure_footed, wary = home / "inbox", Walker(expected_grip=1), Walker(expected_grip=_SLIPPERY)

    _heading("1. An agent earns its claims")
    _declare(home, "reaches-goal", "Reaches the goal in at least 95% of episodes", "success", 0.95)
    _declare(
        home, "predicts-moves", "Knows where at least 95% of its moves can land", "forecast_accuracy", 0.95
    )
    goals = play(sure_footed, inbox, "firm-ice", grip=1, episodes=_EPISODES, seed=seed)
    say(
        f"It crosses FrozenLake {_EPISODES} times, forecasting each move, and reaches the goal {goals} times."
    )
    earned = _run(home)

    _heading("2. The ice turns slippery, and nobody tells the agent")
    goals = play(
        sure_footed, inbox, "slippery-ice", grip=_SLIPPERY, episodes=_EPISODES, seed=seed + _EPISODES
    )
    say(f"The same agent now reaches the goal {goals} times in {_EPISODES}.")
    fallen = _run(home)
    before, now = (report.agents[0].governance_policy_hash[:12] for report in (earned, fallen))
    say()
    say(f"The governance hash went from {before} to {now}. A cache keyed on it starts cold.")
    say()
    say(("$ glassmind why predicts-moves", "bold"))
    show_why(explain_claim(open_workspace(home), "predicts-moves"))

    _heading("3. A repaired agent expects to slip")
    goals = play(wary, inbox, "repaired", grip=_SLIPPERY, episodes=_EPISODES, seed=seed + 2 * _EPISODES)
    modest = math.floor(20 * wilson_interval(goals / _EPISODES, _EPISODES)[0]) / 20
    say(f"It reaches the goal {goals} times in {_EPISODES}, so its team adds a claim of {modest:.0%}.")
    _declare(
        home, "usually-arrives", f"Reaches the goal in at least {modest:.0%} of episodes", "success", modest
    )
    repaired = _run(home, snapshot=True)
    parent, child = (str(report.agents[0].selfmodel_root)[:12] for report in (fallen, repaired))
    say()
    say((f"$ glassmind selfmodel diff {parent} {child}", "bold"))
    show_diff(diff_checkpoints(open_workspace(home), parent, child))

    _heading("What to try next")
    if shutil.which("glassmind") is None:
        say(f"  export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH")
    say(f"  cd {shlex.quote(str(home))}")
    for command, purpose in _NEXT_STEPS.items():
        say(f"  {command:<46} # {purpose}")
    say("Then, in your own project: `glassmind init`, and `glassmind run` on your evaluation results.")
    acts = [{"agents": report.agents, "exit_code": report.exit_code} for report in (earned, fallen, repaired)]
    return {"home": home, "acts": acts, "agents": repaired.agents}


def _heading(text: str) -> None:
    say()
    say((text, "bold underline"))


def _declare(home: Path, claim_id: str, text: str, metric: str, at_least: float) -> None:
    settings = {
        "id": claim_id,
        "text": text,
        "agent": AGENT,
        "suite": SUITE,
        "metric": metric,
        "at_least": at_least,
    }
    with (home / CONFIG_NAME).open("a") as config:
        config.write("\n" + Draft(settings, "Declared by the demo.").toml())


def _run(home: Path, *, snapshot: bool = False) -> RunReport:
    say()
    say((f"$ glassmind run{' --snapshot' * snapshot}", "bold"))
    report = run_job(open_workspace(home), Source(), snapshot=snapshot)
    show_run(report, with_measurements=False)
    say(f"(exit code {report.exit_code})")
    return report
