"""The reflective plane: what the receipts show when they are put together."""

from collections.abc import Iterator, Sequence

import dagster as dg

from glassmind_platform.assets.tables import refreshed, view_asset
from glassmind_platform.extensions.diagnostics.views import DIAGNOSTIC_VIEWS
from glassmind_platform.orchestration.resource import RunParam
from glassmind_platform.views.evidence import ADAPTATIONS, DECISION_GRAPH, EPISODES, PACKETS, VERDICTS
from glassmind_platform.views.inputs import SessionView


def _in_one_step(name: str, views: Sequence[SessionView]) -> dg.AssetsDefinition:
    """An asset for each view, all in one step: a step costs more than refreshing a small table does."""
    specs = [spec for view in views for spec in view_asset(view, "reflection").specs]

    @dg.multi_asset(name=name, specs=specs, can_subset=True)
    def refresh_views(
        context: dg.AssetExecutionContext, run: RunParam
    ) -> Iterator[dg.MaterializeResult[None]]:
        for view in views:
            if (key := dg.AssetKey(view.table.name)) in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=key, metadata=refreshed(run, view).metadata)

    return refresh_views


packets = view_asset(PACKETS, "reflection")
verdicts = view_asset(VERDICTS, "reflection")
episodes = _in_one_step("episodes", [DECISION_GRAPH, ADAPTATIONS, EPISODES])
diagnostics = _in_one_step("diagnostics", DIAGNOSTIC_VIEWS)
