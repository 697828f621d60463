"""The default model of the propensity."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.bases import Features
from fusionitr.inputs.trial import Trial
from fusionitr.propensity.imbalance import Anova


class ArmModel:
    """Multinomial logistic regression of the arm, with a ridge penalty that needs no search.

    Were a standardised feature normal within arms, with a share r of its variance between them,
    its slopes would have variance ``r / (1 - r)^2`` over the arms. Twice that is their prior
    variance here, since a marginal association understates a joint one.

    L-BFGS works in coordinates in which the Hessian at slopes of 0 is about the identity.
    """

    def __init__(self, trial: Trial, features: Features) -> None:
        anova, weight, table = Anova.of(trial, features), trial.weight, features(trial.X)
        explained = np.minimum(anova.explained, 0.8)
        prior_sd = np.sqrt(2 * explained / anova.variance) / (1 - explained)
        used, centre = np.flatnonzero(prior_sd), np.average(table, axis=0, weights=weight)
        Z = (table - centre)[:, used] * prior_sd[used]
        variances, axes = np.linalg.eigh((Z.T * weight) @ Z / weight.sum())
        design = np.vstack([np.ones(len(Z)), axes.T @ Z.T])
        arm = np.unique(trial.arm, return_inverse=True)[1]
        sizes, rows = np.bincount(arm, weight), np.arange(len(arm))
        penalised, level = np.arange(len(design)) > 0, np.log(sizes)[:, None]
        unit = (np.outer(sizes, np.append(1, variances)) + penalised) ** -0.5

        def objective(point: Floats) -> tuple[float, Floats]:
            coef = unit * point.reshape(unit.shape)
            chances = softmax(level + coef @ design, axis=0)
            loss = np.sum(coef**2 * penalised) / 2 - weight @ np.log(chances[arm, rows] + 1e-300)
            chances[arm, rows] -= 1
            return loss, (unit * ((chances * weight) @ design.T + coef * penalised)).ravel()

        options = {"ftol": 0, "gtol": 0.05}  # the coordinates are standard errors
        found = minimize(
            objective, np.zeros(unit.size), method="L-BFGS-B", jac=True, options=options
        )
        coef = unit * found.x.reshape(unit.shape)
        self.features, self.slopes = features, np.zeros((len(centre), len(sizes)))
        self.slopes[used] = prior_sd[used, None] * (axes @ coef[:, 1:].T)
        self.intercepts = level[:, 0] + coef[:, 0] - centre @ self.slopes

    def predict_proba(self, X: Floats) -> Floats:
        """A column for each arm that had rows."""
        return np.asarray(softmax(self.intercepts + self.features(X) @ self.slopes, axis=1))
