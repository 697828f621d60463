import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF


def draw(n=240, seed=0, noise=0.5):
    """Five unequal arms in two groups, string labels, badly scaled columns, and one modifier."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(-1, 1, (n, 3))
    arm = rng.choice(list("abcde"), n, p=[0.1, 0.3, 0.15, 0.2, 0.25])
    sign = np.where(np.isin(arm, ["a", "b", "c"]), 1, -1)
    y = 3 + z[:, 0] - z[:, 1] + sign * (0.3 + 2 * z[:, 0]) + noise * rng.normal(size=n)
    X = pd.DataFrame({"age": 50 + 20 * z[:, 0], "dose": 1e-3 * z[:, 1], "count": 1e3 * z[:, 2]})
    return X, y, arm


@pytest.fixture(scope="session")
def trial():
    return draw


@pytest.fixture(scope="session")
def data():
    return draw()


@pytest.fixture(scope="session")
def fitted(data):
    return SCAF(random_state=0).fit(*data)
