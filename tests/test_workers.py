"""One worker, two workers and a Dask cluster give identical results."""

import os

import joblib
import pandas as pd
import pytest

from fusionitr import SCAF, cross_fitted_value, group_stability
from fusionitr.datasets import make_scenario
from validation.harness import Study
from validation.worlds import Recipe
from validation.worlds_study import two_seeds as run

DATA = make_scenario(2, 90, random_state=0)  # so few rows that every result depends on the seed
COLUMNS, SMALL = (DATA.X.iloc[:, :3], DATA.y, DATA.treatment), SCAF(shrink=False, cv=2, n_lams=5)
JOBS = {
    "fit": lambda **options: SCAF(shrink=False, **options).fit(*COLUMNS).tuning_,
    "stability": lambda **options: group_stability(SMALL, *COLUMNS, n_resamples=3, **options),
    "value": lambda **options: cross_fitted_value(SMALL, *COLUMNS, cv=3, **options).to_frame(),
}
TASKS = [(Recipe(n=80, sizes=(2, 2), covariates=3), seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    results = {name: job(n_jobs=1, random_state=0) for name, job in JOBS.items()}
    return results | {"study": Study(tmp_path_factory.mktemp("alone")).run(run, TASKS)}


def process_id(_):
    return os.getpid()


def assert_identical(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)


@pytest.mark.parametrize("name", JOBS)
def test_another_seed_gives_another_result(alone, name):
    assert not JOBS[name](n_jobs=1, random_state=1).equals(alone[name])


def test_two_workers_give_what_one_does(alone, tmp_path):
    for name, job in JOBS.items():
        assert_identical(job(n_jobs=2, random_state=0), alone[name])
    study = Study(tmp_path, n_jobs=2)
    assert_identical(study.run(run, TASKS), alone["study"])
    assert os.getpid() not in study.run(process_id, [(0,), (1,)])


def test_a_dask_cluster_gives_what_one_worker_does(alone, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with distributed.Client(cluster), joblib.parallel_config(backend="dask"):
            for name, job in JOBS.items():
                with distributed.get_task_stream() as stream:
                    assert_identical(job(n_jobs=-1, random_state=0), alone[name])
                assert stream.data, f"no part of the {name} ran on the cluster"
        study = Study(tmp_path, dask=cluster.scheduler_address)
        assert_identical(study.run(run, TASKS), alone["study"])
        assert os.getpid() not in study.run(process_id, [(0,), (1,)])
