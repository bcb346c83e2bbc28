"""Factor models in genomics: the right answer with no tuning.

    import famc

    fit = famc.fit("mofa", data={"rna": adata, "drugs": frame})
    fit.mean("z")
    fit.annotate(adata)

Each function does what the command of its name does, and gives the same numbers.
"""

from famc import _core, plot
from famc._calls import FitWarning
from famc._core import Error
from famc._fit import Fit, load
from famc._models import Check, Simulation, check, explain, models, simulate, source
from famc._report import Report, report
from famc._workflows import Network, compare, fit, network, score

__version__ = _core.version()

__all__ = [
    "Check",
    "Error",
    "Fit",
    "FitWarning",
    "Network",
    "Report",
    "Simulation",
    "check",
    "compare",
    "explain",
    "fit",
    "load",
    "models",
    "network",
    "plot",
    "report",
    "score",
    "simulate",
    "source",
]
