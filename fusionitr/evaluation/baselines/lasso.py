"""l1-penalised least squares on covariates, arms and their products."""

import numpy as np
from scipy import sparse

from fusionitr.evaluation.baselines.linear import LinearBaseline, tuned_lasso
from fusionitr.inputs.arrays import Ints
from fusionitr.inputs.bases import Features
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial


class LassoRule(LinearBaseline):
    """The lasso of Qian and Murphy (2011), with its penalty tuned by held-out squared error.

    The columns are the covariates, sum-to-zero contrasts of each arm with the largest, and their
    products, all scaled alike. In the paper's scenarios these contrasts do better than indicators.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 400, random_state=0)
    >>> model = LassoRule(random_state=0).fit(data.X, data.y, data.treatment)
    >>> data.world.score(model).regret < 0.2
    True
    """

    def _fit(self, trial: Trial, folds: Ints, rng: np.random.Generator) -> None:
        self._features = Features.fit(trial)
        Z, sizes = self._standardised(trial.X), trial.arm_sizes
        largest = trial.arm[sizes[trial.arm].argmax()]
        contrasts = np.eye(trial.n_arms) * np.sqrt(sizes.sum() / (sizes + sizes[largest]))
        contrasts[largest] = -np.diag(contrasts)
        contrasts = np.delete(contrasts, largest, axis=1)
        coded = sparse.csr_matrix(contrasts)[trial.arm]
        check_entries(3 * (coded.nnz + len(Z)) * Z.shape[1], "The lasso's table")
        products = [coded.multiply(column[:, None]) for column in Z.T]
        design = sparse.hstack([sparse.csr_matrix(Z[:, 1:]), *products], format="csc")
        coef, self.lam_ = tuned_lasso(design, trial.y, trial.weight, folds)
        self.main_ = coef[: Z.shape[1]]
        self.effects_ = contrasts @ coef[Z.shape[1] :].reshape(Z.shape[1], -1).T
