"""Time adelie or skglm on one group-lasso path. This runs in their environment, without us.

Each form of the problem is tried at the loosest tolerance that is accurate, and the fastest counts.
"""

import json
import statistics
import sys
import time

import numpy as np
from scipy import sparse


def by_arm(X, y, treatment):
    table = np.column_stack([X, y])[np.argsort(treatment, kind="stable")]
    return np.split(table, np.cumsum(np.bincount(treatment))[:-1])


def design(X, y, treatment):
    """A sparse design whose groups are adjacent, with tall arms reduced to their Gram roots."""
    blocks = [
        np.linalg.cholesky(rows.T @ rows).T if len(rows) > rows.shape[1] else rows
        for rows in by_arm(X, y, treatment)
    ]
    arms, columns = len(blocks), X.shape[1]
    table, arm = np.vstack(blocks), np.repeat(np.arange(arms), [len(rows) for rows in blocks])
    table *= np.sqrt(len(table) / len(y))
    positions = (np.arange(columns) * arms + arm[:, None]).ravel()
    starts = np.arange(len(table) + 1) * columns
    matrix = sparse.csr_matrix((table[:, :-1].ravel(), positions, starts)).tocsc()
    matrix.eliminate_zeros()
    return matrix, np.ascontiguousarray(table[:, -1]), arms


def adelie_options(arms, columns, lams, tol):
    return {
        "groups": np.arange(columns) * arms,
        "penalty": np.ones(columns),
        "lmda_path": lams,
        "tol": tol,
        "max_iters": 10**7,
        "early_exit": False,
        "progress_bar": False,
    }


def adelie_rows(X, y, treatment, lams, tol):
    import adelie

    matrix, outcome, arms = design(X, y, treatment)
    options = adelie_options(arms, X.shape[1], lams, tol)
    family = adelie.glm.gaussian(outcome)
    return adelie.grpnet(adelie.matrix.sparse(matrix), family, intercept=False, **options).betas


def adelie_gram(X, y, treatment, lams, tol):
    import adelie

    moments = np.array([rows.T @ rows for rows in by_arm(X, y, treatment)]) / len(y)
    arms, columns = len(moments), X.shape[1]
    positions = np.arange(columns) * arms + np.arange(arms)[:, None]
    entries = moments[:, :-1, :-1].transpose(1, 0, 2).ravel()
    starts = np.arange(arms * columns + 1) * columns
    gram = sparse.csc_matrix((entries, np.tile(positions.ravel(), columns), starts))
    gram, options = (
        adelie.matrix.sparse(gram, method="cov"),
        adelie_options(arms, columns, lams, tol),
    )
    return adelie.solver.gaussian_cov(gram, moments[:, :-1, -1].T.ravel(), **options).betas


def skglm_rows(X, y, treatment, lams, tol):
    from skglm import GroupLasso

    matrix, outcome, arms = design(X, y, treatment)
    model = GroupLasso(arms, tol=tol, fit_intercept=False, warm_start=True, max_iter=1000)
    return [model.set_params(alpha=lam).fit(matrix, outcome).coef_.copy() for lam in lams]


def timed(form, problem, tol):
    """The seconds and coefficients of one run, or None if it is not accurate."""
    X, y, treatment, lams = (problem[name] for name in ("X", "y", "treatment", "lams"))
    began = time.perf_counter()
    found = form(X, y, treatment, lams, tol)
    seconds = time.perf_counter() - began
    found = found.toarray() if sparse.issparse(found) else np.array(found)
    coefs = found.reshape(len(found), X.shape[1], -1).transpose(0, 2, 1)
    losses = [np.mean((y - (X * coef[treatment]).sum(axis=1)) ** 2) / 2 for coef in coefs]
    objectives = losses + lams[: len(coefs)] * np.linalg.norm(coefs, axis=1).sum(axis=1)
    accurate = len(coefs) == len(lams) and (objectives <= problem["allowed"]).all()
    return (seconds, coefs.tolist()) if accurate else None


def main(peer, file):
    problem, results = dict(np.load(file)), [(np.inf, None)]
    for form in {"adelie": [adelie_rows, adelie_gram], "skglm": [skglm_rows]}[peer]:
        tol = next((t for t in 0.1 ** np.arange(3, 17) if timed(form, problem, t)), None)
        runs = []
        while tol and len(runs) < 15 and sum(seconds for seconds, _ in runs) < 2:
            runs.append(timed(form, problem, tol))
        if runs:
            results.append((statistics.median(seconds for seconds, _ in runs), runs[0][1]))
    print(json.dumps(min(results, key=lambda result: result[0])))


if __name__ == "__main__":
    main(*sys.argv[1:])
