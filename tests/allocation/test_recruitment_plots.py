import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from fusionitr import InputError
from fusionitr.allocation import oracle_allocation, simulate_trial
from fusionitr.datasets import make_recruitment_problem
from fusionitr.plots import plot_allocation, plot_loss_curves

DS1 = make_recruitment_problem("DS1")


@pytest.fixture(scope="module")
def result():
    return simulate_trial(DS1.means, DS1.variances, 100, runs=50, margin=1)


@pytest.mark.parametrize("relative", [False, True])
def test_curves_show_the_loss_its_band_and_the_oracle(result, relative):
    ax = plot_loss_curves({"_mine": result}, relative=relative, ax=Figure().subplots())
    curve, oracle = result.curve, 5200 / result.curve.index.to_numpy()
    unit = oracle if relative else 1
    np.testing.assert_allclose(ax.lines[0].get_ydata(), curve["loss"] / unit)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), oracle / unit)
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(((curve["loss"] + 1.96 * curve["loss_se"]) / unit).max())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_mine", "oracle"]


def test_found_is_drawn_against_its_own_oracle(result):
    ax = plot_loss_curves(result, "found", ax=Figure().subplots())
    plan = oracle_allocation(DS1.variances, 100, criterion="most-found", means=DS1.means, margin=1)
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(4 - plan.loss)


def test_different_problems_are_not_drawn_together(result):
    with pytest.raises(InputError, match="different problems"):
        plot_loss_curves([result, simulate_trial(DS1.means, 1, 40, runs=2)])


def test_bars_are_the_counts_and_labels_stay_text():
    variances = pd.DataFrame([[1, 9], [4, 4]], [r"$\bad$", "NA"], ["$5 to $10", "_b"])
    ax = plot_allocation(oracle_allocation(variances, 64), ax=Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([8, 16, 24, 16])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$5 to \$10", "_b"]
    ax.figure.savefig(io.BytesIO())
