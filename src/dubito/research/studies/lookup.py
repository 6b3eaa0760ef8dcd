"""Studies by name."""

from dubito.research.studies.approximation import Approximation
from dubito.research.studies.base import Study
from dubito.research.studies.besov import Besov
from dubito.research.studies.contraction import Contraction
from dubito.research.studies.coverage import Coverage

STUDIES: dict[str, type[Study]] = {
    study.__name__.lower(): study for study in (Approximation, Besov, Contraction, Coverage)
}
