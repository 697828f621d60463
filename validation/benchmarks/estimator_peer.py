"""Time EconML's DRPolicyForest, at its defaults but on one thread, in its own environment."""

import json
import sys
import time
import warnings

import numpy as np
from econml.policy import DRPolicyForest


def main() -> None:
    warnings.simplefilter("ignore")
    data = dict(np.load(sys.argv[1]))
    DRPolicyForest(n_jobs=1).fit(data["y"][:100], np.arange(100) % 2, X=data["X"][:100])  # warm up
    model, start = DRPolicyForest(n_jobs=1, random_state=0), time.process_time()
    model.fit(data["y"], data["treatment"], X=data["X"])
    fitted = time.process_time()
    model.predict(data["new"])
    print(json.dumps([fitted - start, time.process_time() - fitted]))


if __name__ == "__main__":
    main()
