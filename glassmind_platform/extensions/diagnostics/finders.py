"""A pathology that recurs becomes a known failure mode."""

from typing import Final

from glassmind_platform.extensions.diagnostics.queries.pathologies import recurring_pathologies
from glassmind_platform.extensions.diagnostics.views import PATHOLOGIES
from glassmind_platform.review.decisions import Finder

FINDERS: Final = [Finder(PATHOLOGIES, recurring_pathologies)]
