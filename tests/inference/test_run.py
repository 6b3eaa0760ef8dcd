import _thread
import threading

import jax
import numpy as np
import pytest
from helpers import make_houses
from sklearn.base import clone

from dubito.inference import executors


def draws_of(model, inputs):
    return model.predict_distribution(inputs[:5]).function_draws()


def test_draws_depend_on_neither_cores_nor_chunks(regressor, houses, monkeypatch):
    monkeypatch.setattr(executors, "_CHUNK_SECONDS", 0.003)
    again = clone(regressor).set_params(n_jobs=1).fit(*houses)
    np.testing.assert_array_equal(draws_of(again, houses[0]), draws_of(regressor, houses[0]))


def test_another_seed_gives_other_draws(regressor, houses):
    other = clone(regressor).set_params(random_state=1).fit(*houses)
    assert not np.allclose(draws_of(other, houses[0]), draws_of(regressor, houses[0]))


def test_a_second_fit_of_about_the_same_shape_compiles_nothing(regressor, houses):
    clone(regressor).fit(*houses)
    events = []

    def listen(event, seconds, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        inputs, price = make_houses(150, seed=2)
        clone(regressor).set_params(random_state=5).fit(inputs, price).predict_interval(inputs)
        assert not [event for event in events if "compile" in event]
        jax.jit(lambda x: x + 1)(1.0)
        assert [event for event in events if "compile" in event]
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_an_interrupt_ends_a_long_fit_and_its_threads(regressor, houses):
    model = clone(regressor).set_params(draws=200_000)
    timer = threading.Timer(1.0, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*houses)
    finally:
        timer.cancel()
    workers = [thread for thread in threading.enumerate() if thread.name.startswith("dubito")]
    for worker in workers:
        worker.join(60)
    assert not any(worker.is_alive() for worker in workers)
    assert not hasattr(model, "diagnostics_")


def test_progress_goes_to_standard_error_only_when_asked(regressor, houses, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    clone(regressor).fit(*houses)
    assert capsys.readouterr() == ("", "")
    clone(regressor).set_params(verbose=True).fit(*houses)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "left" in printed.err
