import pytest
from joblib import parallel_config


@pytest.fixture(autouse=True)
def one_process():
    with parallel_config("sequential"):
        yield
