import pytest

from tests.hub_mock import HubMock


@pytest.fixture
def hub(monkeypatch):
    """An empty hub, which this process and those that it starts take for the real one."""
    with HubMock({}, page_size=3) as mock:
        yield mock.use(monkeypatch)
