"""The averaging model's sampler against the model written out as one normal distribution."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from fusionitr.inputs.table import Table
from fusionitr.inputs.trial import as_trial
from fusionitr.scaf.averaging.prior import EVENNESS, partition_weights
from fusionitr.scaf.averaging.rows import Layout
from validation.sampler import calibration, enumeration, from_the_prior, partitions


def test_it_matches_exact_enumeration():
    errors = enumeration(seed=7, sweeps=40_000, n=24)
    assert max(errors.values()) < 0.015, errors


def test_its_probabilities_are_calibrated_under_its_own_prior():
    claims = pd.concat([from_the_prior(seed, sweeps=300) for seed in range(5000, 5060)])
    table = calibration(claims)
    assert table["z"].abs().max() < 3.3, table
    assert table["true"].iloc[0] < 0.2 < 0.8 < table["true"].iloc[-1]


def test_the_prior_on_partitions_sums_to_one():
    weights = partition_weights(6)
    sizes = [np.bincount(g) for g in partitions(6)]
    chances = [np.exp(weights[len(own)] + gammaln(own + EVENNESS).sum()) for own in sizes]
    assert len(chances) == 203
    np.testing.assert_allclose([sum(chances), chances[0]], [1, 1 / 7])


def test_triangular_roots_have_the_rows_sums_of_products():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(50, 9, 300), "site": rng.choice(list("uvw"), 300)})
    arm, y, weight = rng.choice(3, 300, p=[0.2, 0.3, 0.5]), rng.normal(size=300), rng.random(300)
    table = Table.of(as_trial(X, y, arm), y)
    data = Layout(table, None).data(y, weight, 300)
    assert len(data.y) == 3 * 6
    roots = np.zeros((len(data.y), 5))
    entries = np.diff(data.run_entries[data.column_runs])
    roots[data.row, np.repeat(np.arange(5), entries)] = data.value
    for root, a in zip(np.split(np.column_stack([roots, data.y]), 3), table.arms, strict=True):
        rows = np.column_stack([table.dense(), y])[arm == a]
        np.testing.assert_allclose(root.T @ root, rows.T * weight[arm == a] @ rows, atol=1e-7)
