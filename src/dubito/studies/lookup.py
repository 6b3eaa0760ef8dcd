"""Studies by name."""

from dubito.studies.approximation import Approximation
from dubito.studies.base import Study
from dubito.studies.besov import Besov
from dubito.studies.contraction import Contraction
from dubito.studies.coverage import Coverage

STUDIES: dict[str, type[Study]] = {
    study.__name__.lower(): study for study in (Approximation, Besov, Contraction, Coverage)
}
