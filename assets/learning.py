"""The learning plane: what an agent may take from the transitions that were certified."""

from collections.abc import Iterator

import dagster as dg

from glassmind_platform.assets.tables import refreshed, view_asset
from glassmind_platform.extensions.learning.views import LEARNING_VIEWS
from glassmind_platform.orchestration.resource import RunParam


@dg.multi_asset(
    specs=[spec for view in LEARNING_VIEWS for spec in view_asset(view, "learning").specs], can_subset=True
)
def learning(context: dg.AssetExecutionContext, run: RunParam) -> Iterator[dg.MaterializeResult[None]]:
    """In one step, since a step costs more than refreshing a small table does."""
    for view in LEARNING_VIEWS:
        if (key := dg.AssetKey(view.table.name)) in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=key, metadata=refreshed(run, view).metadata)
