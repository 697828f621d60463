"""The empirical Bayes calculations, against the same model written out with n by n matrices."""

from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from fusionitr.losses import arm_moments
from fusionitr.scaf.ridge import Moments, Prior, in_order, posterior
from fusionitr.scaf.search import Search, log_prior

N, ARMS = 40, 4
PRIOR = Prior(np.array([0, 2]), np.array([0.7, 2.0]), np.array([9.0, 0.5, 1.5]))
PARTITIONS = np.unique([in_order(np.array(p)) for p in product(range(ARMS), repeat=ARMS)], axis=0)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(3)
    arm = rng.choice(ARMS, N, p=[0.1, 0.2, 0.3, 0.4])
    s = np.column_stack([np.ones(N), rng.normal(size=(N, 2))])
    y = s[:, 1] + (arm % 2) * s[:, 2] + rng.normal(size=N)
    return s, y, arm, Moments(arm_moments(np.column_stack([s, y]), arm, ARMS), np.arange(3))


def kernel(x, variances, group):
    return (x * variances) @ x.T * (group[:, None] == group)


@pytest.mark.parametrize("deviation", [np.array([0.1, 0.3]), None])
def test_the_posterior(rows, deviation):
    s, y, arm, moments = rows
    labels, x = np.array([0, 1, 0, 2]), s[:, PRIOR.x]
    signal = kernel(s, PRIOR.main, 0 * arm) + kernel(x, PRIOR.centre, labels[arm])
    signal += 0 if deviation is None else kernel(x, deviation, arm)
    residual = np.linalg.solve(np.eye(N) + signal, y)
    twice = (N - 1) * np.log(y @ residual / (N - 1)) + np.linalg.slogdet(np.eye(N) + signal)[1]
    found = posterior(moments, labels, Prior(PRIOR.x, PRIOR.centre, PRIOR.main, deviation))
    assert found.evidence == pytest.approx(-twice / 2)
    np.testing.assert_allclose(found.fit.residuals(np.column_stack([s, y]), arm), residual)


def test_the_prior_on_partitions_sums_to_one():
    assert np.exp([log_prior(labels) for labels in PARTITIONS]).sum() == pytest.approx(1)


def test_search_and_average_against_every_partition(rows):
    s, y, arm, moments = rows
    given = posterior(moments, np.arange(ARMS), PRIOR)
    x, rest, evidences, coefs = s[:, PRIOR.x], y - s @ given.fit.main, [], []
    for labels in PARTITIONS:
        covariance = np.eye(N) + kernel(x, PRIOR.centre, labels[arm])
        dual = np.linalg.solve(covariance, rest)
        evidences.append(-(rest @ dual / given.noise + np.linalg.slogdet(covariance)[1]) / 2)
        coefs.append((labels[:, None] == labels[arm]) * dual @ x * PRIOR.centre)
    search = Search(moments, given)
    scores = np.add(evidences, [log_prior(labels) for labels in PARTITIONS])
    assert np.ptp([search.score(labels) for labels in PARTITIONS] - scores) < 1e-9
    np.testing.assert_array_equal(search.improve(np.arange(ARMS)), PARTITIONS[scores.argmax()])
    chances = softmax(np.add(evidences, [log_prior(labels, 1.0) for labels in PARTITIONS]))
    exact = np.tensordot(chances, coefs, 1)
    np.testing.assert_allclose(search.average(np.arange(ARMS)), exact, atol=0.03)
