"""How many threads to use."""

import os
from numbers import Integral


def worker_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does.

    joblib tells each worker process its share of the cores through OMP_NUM_THREADS, so heeding it
    keeps a parallel cross-validation from oversubscribing them.
    """
    if n_jobs is None:
        import joblib

        return int(joblib.effective_n_jobs(None))  # 1, unless `parallel_config` says otherwise
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a whole number other than 0 (-1 for all), not {n_jobs!r}."
        )
    if n_jobs > 0:
        return int(n_jobs)
    import joblib  # it is slow to import, and a few rows need no threads

    cores = joblib.cpu_count()
    if (share := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = min(cores, int(share))
    return max(1, int(cores + 1 + n_jobs))
