"""Open a model file as an estimator."""

from dubito.common.files import PathLike
from dubito.estimators.classifier import BNNClassifier
from dubito.estimators.regressor import BNNRegressor
from dubito.persistence import model_file


def load(path: PathLike) -> BNNRegressor | BNNClassifier:
    """Open a file that `save` or `dubito fit` wrote. Opening one never runs code from it.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    BNNRegressor or BNNClassifier
        The fitted estimator.

    Examples
    --------
    >>> import dubito
    >>> model.save("diabetes.dubito")
    >>> dubito.load("diabetes.dubito").n_features_in_
    10
    """
    arguments, fitted = model_file.load(path)
    # Formats 1 to 5 may have the limit under its former name.
    arguments["time_limit"] = arguments.get("time_limit") or arguments.get("max_time")
    kind = BNNRegressor if fitted.targets.classes is None else BNNClassifier
    known = kind().get_params(deep=False)
    return kind(**{name: arguments[name] for name in known if name in arguments})._adopt(fitted)
