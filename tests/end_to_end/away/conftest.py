import pytest

from tests.end_to_end.away.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
