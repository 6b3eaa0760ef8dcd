import numpy as np
import pandas as pd

from dubito.common.specs import to_json
from dubito.encoding.schema import COLUMNS, Schema


def fitted(strength, rows=3000):
    rng = np.random.default_rng(0)
    batch, effects = rng.integers(200, size=rows), rng.normal(size=200)
    frame = pd.DataFrame({"reading": 20 + batch / 10, "other": rng.normal(size=rows)})
    y = np.sin(batch / 20) + frame["other"] ** 2 + strength * effects[batch] + rng.normal(size=rows)
    schema, _, x = Schema.fit(
        frame, True, ((y - y.mean()) / y.std()).to_numpy()[:, None], {}, enrich=True
    )
    return schema, x[:, schema.slices[0]], effects, batch


def test_values_that_act_as_labels_get_their_effects():
    schema, training, effects, batch = fitted(1.0)
    assert np.corrcoef(training[:, -1], effects[batch])[0, 1] > 0.85
    schema = Schema(tuple(map(COLUMNS.from_json, to_json(schema.columns))), True)
    new = pd.DataFrame({"reading": np.float32([*(20 + np.arange(200) / 10), 25.05]), "other": 0.0})
    found = schema.encode(new).values[:, 1]
    assert np.corrcoef(found[:-1], effects)[0, 1] > 0.9
    assert found[-1] == 0


def test_a_smooth_effect_of_repeated_values_gets_none():
    assert fitted(0.0)[1].shape[1] == 1
