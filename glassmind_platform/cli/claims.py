"""`status`, `why`, `can`, `draft` and `governance`: the claims as they stand."""

from typing import Annotated

import typer

from glassmind_platform.cli.options import Agent, Home, Json, open_workspace
from glassmind_platform.cli.output import note, print_json, say, write_file
from glassmind_platform.cli.run import Summary, run
from glassmind_platform.errors import UsageError
from glassmind_platform.redaction.showing import shown


def status(agent: Agent = None, summary: Summary = None, home: Home = None, as_json: Json = False) -> int:
    """Show every agent and declared claim. Reads only, and exits as `run` does."""
    from glassmind_platform.cli.show_claims import show_status
    from glassmind_platform.queries.status import exit_code, read_status
    from glassmind_platform.report.summary import summary_markdown

    agents = read_status(open_workspace(home), agent)
    if summary is not None:
        write_file(
            "--summary", summary, summary_markdown(agents, [], exit_code(agents)).encode(), append=True
        )
    if as_json:
        print_json({"agents": agents, "exit_code": exit_code(agents)})
    else:
        show_status(agents)
    return exit_code(agents)


def why(
    claim: Annotated[str, typer.Argument(help="The claim's id.")],
    agent: Agent = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show the evidence behind a claim's state."""
    from glassmind_platform.cli.show_claims import show_why
    from glassmind_platform.queries.why import explain_claim

    explained = explain_claim(open_workspace(home), claim, agent)
    (print_json if as_json else show_why)(explained)


def can(
    named: Annotated[str | None, typer.Argument(metavar="[AGENT]", help="Needed among several.")] = None,
    suite: Annotated[str | None, typer.Option(help="The kind of task. Needed among several.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A tag of the task. Repeatable.")
    ] = None,
    tool: Annotated[list[str] | None, typer.Option(help="A tool that the task needs. Repeatable.")] = None,
    agent: Annotated[str | None, typer.Option(help="The same as AGENT.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Answer whether an agent can do a task. Exit codes: 0 yes, 3 no, 4 or 5 unknown, as its claims are."""
    from glassmind_platform import api
    from glassmind_platform.queries.can import TOOL_TAG, case_of, tag_of
    from glassmind_platform.queries.status import EXIT_CODES

    claims = open_workspace(home).config.claim
    agent = agent or named or _only("agent", {each.agent for each in claims})
    suite = suite or _only("suite", {each.suite for each in claims if each.agent == agent})
    case = case_of([*map(tag_of, tag or ()), *((TOOL_TAG, each) for each in tool or () if each)])
    ability = api.can(agent, suite, tags=case, home=home)
    if as_json:
        print_json(ability)
    else:
        say((ability.answer, "bold"), f": {ability.sentence}")
    doubt = EXIT_CODES["stale" if any(each.state == "stale" for each in ability.claims) else "unsupported"]
    return {"yes": 0, "no": EXIT_CODES["falsified"], "unknown": doubt}[ability.answer]


def _only(what: str, names: set[str]) -> str:
    if len(names) != 1:
        listed = f" There are claims for: {', '.join(sorted(names)[:10])}." if names else ""
        raise UsageError(f"The question names no {what}.{listed}\nGive one with --{what}.")
    return min(names)


def draft(
    agent: Agent = None,
    suite: Annotated[str | None, typer.Option(help="Only this suite.")] = None,
    metric: Annotated[str | None, typer.Option(help="Only this metric.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Append the blocks to glassmind.toml.")] = False,
    adopt: Annotated[bool, typer.Option("--adopt", help="Append them, and adopt them with a run.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Propose [[claim]] blocks from what was measured, with thresholds that noise will not trip."""
    from glassmind_platform.queries.drafts import append_to_config, draft_claims
    from glassmind_platform.text import plural

    workspace = open_workspace(home)
    drafts, passed_over = draft_claims(workspace, agent, suite, metric)
    if write or adopt:
        append_to_config(workspace, drafts)
    for reason in passed_over[:20]:
        say(f"Not drafted: {reason}.", to_stderr=True)
    if adopt:
        note(f"Added {plural(len(drafts), 'claim')} to glassmind.toml.")
        return run(home=home, as_json=as_json)
    if as_json:
        print_json(
            {"claims": [each.settings for each in drafts], "not_drafted": passed_over, "written": write}
        )
    elif write:
        next_step = " `glassmind run` adopts them." if drafts else ""
        say(f"Added {plural(len(drafts), 'claim')} to glassmind.toml.{next_step}")
    else:
        print(shown("\n".join(each.toml() for each in drafts)), end="")
        note(f"Drafted {plural(len(drafts), 'claim')}. --agent, --suite and --metric narrow them down.")
    return 0


def governance(agent: Agent = None, home: Home = None, as_json: Json = False) -> None:
    """Print the governance hash. With several agents, each hash is followed by its agent."""
    from glassmind_platform.audit.state import agents_named
    from glassmind_platform.queries.status import current_state
    from glassmind_platform.views.decisions import governance_row

    state = current_state(open_workspace(home))
    rows = [governance_row(state, name) for name in agents_named(state, agent)]
    # Before there is any agent, the hash is the one that each will have until its first checkpoint.
    hashes = {row["governance_policy_hash"] for row in rows} or {state.governance_hash("")}
    shared = hashes.pop() if len(hashes) == 1 else None
    if as_json:
        print_json(
            {
                "governance_policy_hash": shared,
                "selfmodel_binding": state.config.selfmodel_binding,
                "agents": rows,
            }
        )
    elif len(rows) <= 1:
        say(str(shared))
    else:
        for row in rows:
            say(f"{row['governance_policy_hash']}  {row['agent']}")
