"""Time adelie on one logistic group-lasso path. This runs in its environment, without us.

It gets a sparse design with the rows sorted by arm, and the fastest pair of tolerances that is
accurate, from a grid of decades.
"""

import json
import statistics
import sys
import time

import adelie
import numpy as np
from scipy import sparse


def path(X, y, treatment, lams, tol, irls_tol):
    order, arms, (n, d) = np.argsort(treatment, kind="stable"), treatment.max() + 1, X.shape
    positions = (np.arange(d) * arms + treatment[order, None]).ravel()
    design = sparse.csr_matrix((X[order].ravel(), positions, np.arange(n + 1) * d)).tocsc()
    state = adelie.grpnet(
        adelie.matrix.sparse(design),
        adelie.glm.binomial(y[order]),
        groups=np.arange(d) * arms,
        penalty=np.ones(d),
        lmda_path=lams,
        tol=tol,
        irls_tol=irls_tol,
        max_iters=10**7,
        intercept=False,
        early_exit=False,
        progress_bar=False,
    )
    return state.betas


def timed(problem, tolerances):
    """The seconds and coefficients of one run, or None if it is not accurate."""
    X, y, treatment, lams = (problem[name] for name in ("X", "y", "treatment", "lams"))
    began = time.process_time()
    found = path(X, y, treatment, lams, *tolerances)
    seconds = time.process_time() - began
    coefs = found.toarray().reshape(found.shape[0], X.shape[1], -1).transpose(0, 2, 1)
    predictors = [(X * coef[treatment]).sum(axis=1) for coef in coefs]
    losses = [np.mean(np.logaddexp(0, eta) - y * eta) for eta in predictors]
    objectives = losses + lams[: len(coefs)] * np.linalg.norm(coefs, axis=1).sum(axis=1)
    accurate = len(coefs) == len(lams) and (objectives <= problem["allowed"]).all()
    return (seconds, coefs.tolist()) if accurate else None


def main(file):
    problem, accurate = dict(np.load(file)), {}
    for irls_tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
        for tol in 0.1 ** np.arange(7, 14):
            if run := timed(problem, (tol, irls_tol)):
                accurate[tol, irls_tol] = run[0]
                break
    runs, best = [], min(accurate, key=accurate.get, default=None)
    while best and len(runs) < 15 and sum(seconds for seconds, _ in runs) < 2:
        runs.append(timed(problem, best))
    result = (statistics.median(s for s, _ in runs), runs[0][1]) if runs else (np.inf, None)
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
