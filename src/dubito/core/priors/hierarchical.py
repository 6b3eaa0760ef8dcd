"""A learned scale for each layer and each input (Kong and Kim, Example 2)."""

from dataclasses import dataclass, field

from dubito.common import checks
from dubito.core.priors.assumptions import Assumption
from dubito.core.priors.scaled import ScaledGaussian
from dubito.core.priors.scales import SCALE_PRIORS, LogNormal, ScalePrior
from dubito.core.scaling import Scaling
from dubito.core.terms.network import Network

_INPUT_SCALE = LogNormal(1.0, 0.7)


@dataclass(frozen=True)
class Hierarchical(ScaledGaussian):
    """Layer l's weights and biases are N(0, σ_l²), with σ_l drawn from `scale_prior`.

    With `per_input`, the weights that leave input j are multiplied by λ_j, where
    log λ_j ~ N(0, 0.7²). With `fan_in`, weights (not biases) are divided by √fan-in.
    """

    scale_prior: ScalePrior = LogNormal(0.5, 1.0)
    per_input: bool = True
    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale_prior", SCALE_PRIORS.resolve(self.scale_prior))
        checks.flag("per_input", self.per_input)
        checks.flag("fan_in", self.fan_in)

    def scaling(self, network: Network) -> Scaling:
        scaling = Scaling()
        layers = scaling.add(self.scale_prior, len(network.shapes))
        inputs = scaling.add(_INPUT_SCALE, network.inputs * self.per_input)
        for layer, shape in zip(layers, network.shapes, strict=True):
            each = () if layer else inputs
            scaling.add_matrix(shape, shape[1] ** (-0.5 * self.fan_in), layer, each=each)
            scaling.add_matrix((1, shape[0]), 1.0, layer)
        return scaling

    def _assumption(self, kappa: float) -> Assumption:
        if self.fan_in and self.scale_prior.bounded:
            return Assumption(False, "a bounded scale cannot make up for fan_in in a wide network")
        return super()._assumption(kappa)
