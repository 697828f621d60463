from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.addoption("--data", type=Path, default=default, help="folder of the real data sets")


@pytest.fixture(scope="session")
def real_data(request):
    """The folder that holds pdx_crc, actg175 and charitable, which are not ours to ship."""
    folder = request.config.getoption("--data")
    if not folder.is_dir():
        pytest.skip("the real data sets are not distributed with the project; pass --data")
    return folder
