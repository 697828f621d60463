import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from fusionitr.plots.bars import error_bars


def test_a_share_of_runs_gets_wilsons_interval():
    found = np.array([0, 3, 7])
    below, above = error_bars(pd.DataFrame({"mean": found / 7, "se": 0, "runs": 7}), "recovery")
    wilson = proportion_confint(found, 7, alpha=0.0455003, method="wilson")
    np.testing.assert_allclose([found / 7 - below, found / 7 + above], wilson, atol=1e-6)


def test_a_regret_stays_above_zero_and_another_measure_need_not():
    table = pd.DataFrame({"mean": [0.04, 0.0], "se": [0.034, 0.0], "runs": 3})
    np.testing.assert_allclose(error_bars(table, "regret")[0], [0.04 * (1 - np.exp(-1.7)), 0])
    np.testing.assert_allclose(error_bars(table, "bias"), [[0.068, 0], [0.068, 0]])
