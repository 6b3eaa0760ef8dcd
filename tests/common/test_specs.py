import json

import pytest

from dubito import priors
from dubito.common.specs import to_json
from dubito.model.registries import PRIORS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gaussian", priors.Gaussian()),
        ("Gaussian: scale=0.5, fan_in=true", priors.Gaussian(0.5, fan_in=True)),
        (
            "hierarchical:scale_prior=inverse_gamma(shape=3,scale=2),per_input=false",
            priors.Hierarchical(priors.InverseGamma(3, 2), per_input=False),
        ),
    ],
)
def test_text_and_json_forms(text, expected):
    assert PRIORS.resolve(text) == expected
    assert PRIORS.from_json(json.loads(json.dumps(to_json(expected)))) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("gausian", "Did you mean 'gaussian'"),
        ("gaussian:sd=2", "It takes 'fan_in', 'scale'"),
        ("gaussian:scale=-1", "positive number"),
        (3, "is not a prior"),
    ],
)
def test_mistakes_name_the_remedy(value, message):
    with pytest.raises(ValueError, match=message):
        PRIORS.resolve(value)
