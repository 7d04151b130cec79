from types import SimpleNamespace

import pytest

from gqa_calc.output import progress as module


@pytest.mark.parametrize(("seconds", "left"), [(10, "40 s"), (60, "4 min"), (1000, "1 h 07 min")])
def test_the_time_left_ignores_loading_and_work_done_before(seconds, left, monkeypatch, capsys):
    clock = iter([0, 500, 500 + seconds])
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with module.progress("Fitting") as advance:
        advance(0.5)
        advance(0.6)
    assert capsys.readouterr().err.splitlines() == [
        "Fitting [##########          ]  50%",
        f"Fitting [############        ]  60%  {left} left",
    ]
