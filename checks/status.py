"""The checks of the assets that no run materializes: the claims, and the workspace."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import dagster as dg

from glassmind_platform.checks.asset_checks import as_result


def status_checks(
    specs: Sequence[dg.AssetCheckSpec], look: Callable[[], Iterable[dg.AssetCheckEvaluation]]
) -> dg.AssetChecksDefinition:
    """A sensor reports their results. The step serves whoever executes one in the UI."""
    # Dagster's decorators name an output after its asset, which only a Python identifier survives.
    by_output = {f"check_{number}": spec for number, spec in enumerate(specs)}
    outputs = {name: dg.Out(dg.Nothing, is_required=False) for name in by_output}

    @dg.op(out=outputs, tags={"dagster/priority": "-999"})  # After every stage.
    def check_status(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        selected = context.selected_asset_check_keys
        yield from (as_result(each) for each in look() if each.asset_check_key in selected)

    checks: dg.AssetChecksDefinition = dg.AssetChecksDefinition.create(
        keys_by_input_name={}, node_def=check_status, check_specs_by_output_name=by_output, can_subset=True
    )
    return checks
