"""`glassmind agent`: training and trying the reference agent."""

from enum import StrEnum
from typing import Annotated, Any, Final

import typer

from glassmind_platform.cli.options import Home, Json, open_workspace
from glassmind_platform.cli.output import print_json

_LARGEST: Final = 2**48
_CURRICULUM: Final = {"MiniGrid-DoorKey-5x5-v0": 500, "MiniGrid-LavaGapS5-v0": 200}
_NEW_GROUND: Final = "MiniGrid-DoorKey-8x8-v0"


class Switch(StrEnum):
    ON = "on"
    OFF = "off"


class Policy(StrEnum):
    MODELS = "models"
    MEMORY = "memory"


class Morphology(StrEnum):
    DEAD_KEYS = "dead-keys"
    SWAPPED_ACTIONS = "swapped-actions"
    SWAPPED_AT_ONCE = "swapped-at-once"


EnvId = Annotated[
    str, typer.Argument(metavar="ENV_ID", help=f"A MiniGrid environment, such as {_NEW_GROUND}.")
]
Episodes = Annotated[int, typer.Option(min=1, max=_LARGEST, help="How many episodes to play.")]
Seed = Annotated[
    int, typer.Option(min=0, max=_LARGEST, help="The first episode's seed. Each next one adds 1.")
]
Permute = Annotated[
    int | None, typer.Option(min=-_LARGEST, max=_LARGEST, help="Relabel codes and actions with this seed.")
]
Clean = Annotated[bool, typer.Option("--clean", help="Ignore what was kept.")]
Options = Annotated[Switch, typer.Option(help="With off, it compiles no route to a reward.")]
ChosenPolicy = Annotated[Policy, typer.Option(help="memory is the baseline: a table of exact states.")]
ChosenMorphology = Annotated[
    Morphology | None, typer.Option(help="Keep the world's look, and change a mechanic.")
]

agent_app = typer.Typer(help="Train and try the reference agent, on MiniGrid.", no_args_is_help=True)


app = typer.Typer()
app.add_typer(agent_app, name="agent")
COMMANDS = [app]


@agent_app.command()
def train(
    env_id: EnvId,
    steps: Annotated[int, typer.Option(min=1, max=_LARGEST, help="The most real steps to take.")] = 1000,
    seed: Seed = 0,
    permute: Permute = None,
    clean: Annotated[
        bool,
        typer.Option(
            "--clean", help="Start from nothing. What this run learns is still kept, beside the rest."
        ),
    ] = False,
    options: Options = Switch.ON,
    policy: ChosenPolicy = Policy.MODELS,
    morphology: ChosenMorphology = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Act for at most so many real steps, and keep what was learned in the lake."""
    _run(env_id, seed, permute, clean, options, policy, morphology, home, as_json, steps=steps)


@agent_app.command()
def play(
    env_id: EnvId,
    episodes: Episodes = 10,
    seed: Seed = 0,
    permute: Permute = None,
    clean: Clean = False,
    options: Options = Switch.ON,
    policy: ChosenPolicy = Policy.MODELS,
    morphology: ChosenMorphology = None,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Carry what each episode shows into the next ones of this run.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Play episodes, each starting from what training kept. Nothing more is kept."""
    own = {"episodes": episodes, "adapt": adapt}
    _run(env_id, seed, permute, clean, options, policy, morphology, home, as_json, **own)


@agent_app.command()
def controls(
    env_id: EnvId = _NEW_GROUND,
    episodes: Episodes = 3,
    seed: Seed = 5000,
    permute: Annotated[
        int | None, typer.Option(min=-_LARGEST, max=_LARGEST, help="Default: that of the newest training.")
    ] = None,
    morphology: Annotated[
        Morphology | None,
        typer.Option(help="The counterexample. Default: dead-keys or, if it has no effect, swapped-at-once."),
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Run the six controls on real runs, and print the ladder. With nothing kept, it trains first."""
    from glassmind_platform.extensions.agent.experiment import run_experiment
    from glassmind_platform.extensions.agent.setup import Setup
    from glassmind_platform.extensions.agent.show_agent import show_experiment

    subject = Setup(env_id=env_id, seed=seed, episodes=episodes, permute=permute)
    curriculum = [Setup(env_id=name, seed=0, steps=steps) for name, steps in _CURRICULUM.items()]
    mechanics = [morphology] if morphology else [Morphology.DEAD_KEYS, Morphology.SWAPPED_AT_ONCE]
    experiment = run_experiment(open_workspace(home), subject, [each.value for each in mechanics], curriculum)
    if as_json:
        print_json(vars(experiment.ladder) | {"runs": experiment.runs})
    else:
        show_experiment(experiment)


@agent_app.command()
def rules(
    permute: Annotated[int | None, typer.Option(help="Only what was learned under this relabelling.")] = None,
    rivals: Annotated[
        bool, typer.Option("--rivals", help="Show every model, not only the likeliest.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Print the rules that the agent has learned, each with its evidence."""
    from glassmind_platform.extensions.agent.recall import read_rules
    from glassmind_platform.extensions.agent.show_agent import show_rules
    from glassmind_platform.extensions.agent.world import labels_for

    ontology = None if permute is None else labels_for(permute).ontology
    found = read_rules(open_workspace(home), ontology, rivals=rivals)
    if as_json:
        print_json({"ontologies": found})
    else:
        show_rules(found)


def _run(
    env_id: str,
    seed: int,
    permute: int | None,
    clean: bool,
    options: Switch,
    policy: Policy,
    morphology: Morphology | None,
    home: Home,
    as_json: bool,
    **particular: Any,
) -> None:
    """From the options that `train` and `play` share, and the fields that only one of them sets."""
    from glassmind_platform.extensions.agent.runs import run_agent
    from glassmind_platform.extensions.agent.setup import Setup
    from glassmind_platform.extensions.agent.show_agent import show_run

    setup = Setup(
        env_id=env_id,
        seed=seed,
        permute=permute,
        morphology=morphology and morphology.value,
        policy=policy.value,
        options=options is Switch.ON,
        clean=clean,
        **particular,
    )
    result = run_agent(open_workspace(home), setup)
    if as_json:
        print_json(result)
    else:
        show_run(result, setup)
