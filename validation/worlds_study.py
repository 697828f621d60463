"""The default estimator away from the paper's scenarios, in the worlds of ``validation.worlds``.

Its priors were chosen on seeds below 1,000; this study uses those from 50,000. With ``--release``,
each run is paired with ``SCAF()`` of another checkout.
"""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import adjusted_rand_score

import fusionitr.study
from fusionitr import SCAF
from fusionitr.datasets import Sample, World
from fusionitr.penalties import Penalty
from validation import worlds
from validation.harness import Study, options
from validation.limits import BayesRule
from validation.release import Release
from validation.rivals import ESTIMATORS, Limit

WEAK = {f"effect {e}": worlds.Recipe(effect=e) for e in (0.8, 0.4, 0.25, 0.15, 0.08)}
NEAR = "nearly alike within groups"
CURVE_RUNS = 1000  # a few runs hold most of the regret
JUMPING = {name: r for name, r in worlds.CURVED.items() if r.curve in worlds.JUMPS}
_SLOPES = np.linspace(-1, 1, 12)[:, None] * np.array([0.3, 0.5, -0.4, 0, 0, 0])


class Trend(Penalty):
    def expression(self, coef: cp.Expression) -> cp.Expression:
        return cp.sum(cp.abs(cp.diff(coef, 2)))


def sure_pairs(model: Any, data: Sample, truly: bool = False) -> float:
    """The pairs that are together with a probability of 0.9 or more, or those that truly are."""
    if getattr(model, "together_", None) is None:
        return np.nan
    group = pd.Series({arm: k for k, arms in enumerate(data.groups) for arm in arms})
    same = np.equal.outer(*[group[model.treatments_].to_numpy()] * 2)
    return float(np.triu((model.together_.to_numpy() >= 0.9) & (same | (not truly)), 1).sum())


def true_pairs(model: Any, data: Sample) -> float:
    return sure_pairs(model, data, truly=True)


def near_rand_index(seed: int) -> float:
    """Against the groups that the arms stray from, which the same seed draws with no spread."""
    recipe = worlds.WORLDS[NEAR]
    model = SCAF(random_state=seed).fit(**recipe.draw(seed).arguments)
    truth = {
        a: k for k, arms in enumerate(replace(recipe, spread=0).draw(seed).groups) for a in arms
    }
    return float(adjusted_rand_score([truth[a] for a in model.treatments_], model.rule_.group))


def two_seeds(recipe: worlds.Family, seed: int) -> dict[str, float]:
    """Whether two seeds give the same groups, and the share of patients whom they treat alike."""
    data = recipe.draw(seed)
    first, second = (SCAF(random_state=k).fit(**data.arguments) for k in (1, 2))
    effects, arms = first.rule_.effects(data.X), pd.Index(first.treatments_)
    other = effects[np.arange(len(effects)), arms.get_indexer(second.predict(data.X))]
    alike = effects.max(axis=1) - other <= 0.02 * data.y.std()
    return {"same groups": first.groups_ == second.groups_, "same arm": alike.mean()}


def complete_rows(data: Sample) -> SCAF:
    kept = data.X.notna().all(axis=1).to_numpy()
    return SCAF(random_state=0).fit(
        **{name: values[kept] for name, values in data.arguments.items()}
    )


def parts(release: dict[str, Any]) -> dict[str, tuple[dict[str, Any], dict[str, Any], int]]:
    """Each part's estimators, worlds and runs."""
    names = ("default", "ridge", "random forest", "oracle")
    default, ridge, forest, oracle = ({name: ESTIMATORS[name]} for name in names)
    imputing = {"default": SCAF(missing="impute")}
    null = worlds.NO_EFFECT | {f"no effect, {k}": v for k, v in worlds.NO_EFFECT_BY_OUTCOME.items()}
    null |= {f"{m} arms": worlds.Recipe(sizes=(m,), n=400, covariates=4, effect=0) for m in (3, 6)}
    others = worlds.CLUSTERED | worlds.DENSE | worlds.TRAPS
    linear = {k: worlds.WORLDS[k] for k in ("no two arms alike", NEAR, "weak effects")}
    linear["effect 0.8"] = WEAK["effect 0.8"]
    doses = {"linear dose response": worlds.Fixed(n=600, world=World(_SLOPES))}
    return {
        "weak": (default | release | ridge, WEAK, 300),
        "worlds": (default | release | ridge, worlds.WORLDS, 30),
        "others": (default | release | ridge, others, 12),
        "no effect": (imputing, null, 100),
        "outcomes": (default | release, worlds.OUTCOMES | worlds.CURVED, 60),
        "oracle": (default | oracle, worlds.OUTCOMES, 300),
        "curves": (default | oracle, worlds.CURVED, CURVE_RUNS),
        "forest": (default | forest, worlds.OUTCOMES | worlds.CURVED, 8),
        "linear": (default | {"linear": SCAF(effects="linear")}, linear, 12),
        "missing": (imputing | {"complete rows": complete_rows}, worlds.MISSING, 30),
        "trend": (default | {"trend filter": SCAF(Trend())}, doses, 20),
    }


def show(study: Study, name: str, found: fusionitr.study.Study) -> None:
    """The default's means, and its regret over each rival's with the standard error."""
    runs = found.runs.query("estimator == 'default'").assign(one_group=lambda r: r["groups"] == 1)
    columns = ["regret", "rand_index", "recovery", "one_group", "sure", "true", "seconds"]
    table = runs.groupby("world", sort=False)[columns].mean()
    for rival in found.runs["estimator"].unique()[1:]:
        ratios = found.ratios(rival).xs("default", level="estimator").droplevel("n")
        table[f"over {rival}"], table[f"se, {rival}"] = ratios["ratio"], ratios["se"]
        print(f"Geometric mean over {rival}: {gmean(ratios['ratio']):.3f}")
    study.table(name, table)
    study.table(f"{name}-seconds", found.summary("seconds")["seconds", "mean"].unstack())


def main() -> None:
    parser = options(__doc__)
    names = [*parts({}), "limit", "bayes", "near", "seeds"]
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.add_argument("--release", metavar="FOLDER", help="a checkout to pair the runs with")
    parser.add_argument("--runs", type=int, help="for each world, in place of each part's own")
    parser.add_argument("--first-seed", type=int, default=50_000)
    args = parser.parse_args()
    study, first = Study.from_options("worlds", args), args.first_seed
    known = parts({"release": Release(args.release)} if args.release else {})

    def count(usual: int) -> int:
        return args.runs or (2 if args.quick else usual)

    def simulate(estimators: dict[str, Any], chosen: dict[str, Any], runs: int) -> pd.DataFrame:
        """The package's own source makes only the default's runs stale."""
        chosen = dict(list(chosen.items())[: 1 if args.quick else None])
        shared = {"random_state": first, "new_patients": 2000}
        shared["measures"] = {"sure": sure_pairs, "true": true_pairs}
        return pd.concat(
            study.simulate(
                {name: one}, chosen, None, count(runs), sources=stale_with(name), **shared
            ).runs
            for name, one in estimators.items()
        )

    for name in [part for part in args.parts if part in known]:
        show(study, name, fusionitr.study.Study(simulate(*known[name])))
    if "limit" in args.parts:
        runs = [simulate({"limit": Limit(r.effect)}, {k: r}, 100) for k, r in WEAK.items()]
        runs.insert(0, simulate({"default": ESTIMATORS["default"]}, WEAK, 100))
        show(study, "limit", fusionitr.study.Study(pd.concat(runs)))
    if "bayes" in args.parts:
        runs = [simulate({"Bayes": BayesRule(r)}, {k: r}, CURVE_RUNS) for k, r in JUMPING.items()]
        runs += [simulate({k: ESTIMATORS[k]}, JUMPING, CURVE_RUNS) for k in ("default", "oracle")]
        found = fusionitr.study.Study(pd.concat(runs))
        study.table("bayes", pd.concat({k: found.ratios(k) for k in ("oracle", "Bayes")}))
    if "near" in args.parts:
        indexes = study.run(near_rand_index, [(first + k,) for k in range(count(30))])
        print(f"Adjusted Rand index, {NEAR}: {np.mean(indexes):.3f}")
    if "seeds" in args.parts:
        every = list((WEAK | worlds.WORLDS).items())[: 1 if args.quick else None]
        tasks = [(recipe, first + k) for _, recipe in every for k in range(count(12))]
        found = pd.DataFrame(
            study.run(two_seeds, tasks), np.repeat([k for k, _ in every], count(12))
        )
        study.table(
            "seeds", pd.concat([found.groupby(level=0).mean(), found.mean().to_frame("all").T])
        )


def stale_with(estimator: str) -> list[str]:
    """The source whose change makes an estimator's runs stale."""
    return ["fusionitr/datasets"] if estimator == "release" else ["fusionitr"]


if __name__ == "__main__":
    main()
