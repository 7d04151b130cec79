import pytest

from gqa_calc.probe import bench, cpu, settling


@pytest.fixture
def briefly(monkeypatch):
    """Three short rounds on a small pool, which count as settled whatever else the machine is doing."""
    for name, value in (
        ("LEAST_ROUNDS", 3),
        ("LEAST_SECONDS", 1e-9),
        ("MOST_SECONDS", 1e-9),
        ("AGREEMENT", 1e9),
    ):
        monkeypatch.setattr(settling, name, value)
    monkeypatch.setattr(cpu.Cpu, "core_share", lambda self: 1.0)
    monkeypatch.setattr("gqa_calc.probe.device.BURST_STEPS", 2)
    monkeypatch.setattr(bench, "cold_bytes", lambda device: 2**21)
