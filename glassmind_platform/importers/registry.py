"""The importers that exist: ours, and those of installed packages."""

import logging
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points

from glassmind_platform.importers.formats import (
    arc,
    deepeval,
    harbor,
    inspect_log,
    junit,
    lm_eval,
    promptfoo,
    swebench,
)
from glassmind_platform.reading.interface import Importer
from glassmind_platform.score_tables.sessions import IMPORTER as TABLE
from glassmind_platform.traces.sessions import IMPORTER as TRACES

ENTRY_POINT_GROUP = "glassmind.importers"

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registry:
    importers: tuple[Importer, ...]
    """In the order in which they are asked."""
    broken: tuple[str, ...]
    """A sentence for each plugin that did not load."""


@cache
def load_registry() -> Registry:
    """Plugins cannot take over a harness's format, but come before the table, which takes almost any rows."""
    harnesses = [
        module.IMPORTER
        for module in (inspect_log, lm_eval, promptfoo, deepeval, harbor, junit, swebench, arc)
    ]
    plugins: list[Importer] = []
    broken: list[str] = []
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            plugin = entry_point.load()
            if not isinstance(plugin, Importer):
                raise TypeError(f"{entry_point.value} is not an Importer")
        except (Exception, SystemExit) as error:
            broken.append(f"the importer plugin {entry_point.name!r} did not load ({error!r})")
            _logger.warning("%s; upgrade or uninstall its package", broken[-1])
        else:
            plugins.append(plugin)
    return Registry((*harnesses, TRACES, *plugins, TABLE), tuple(broken))
