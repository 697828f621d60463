"""What a world may add to its linear effects: curves, and effects that rows share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fusionitr.inputs.arrays import Floats


@dataclass(frozen=True, eq=False)
class Term:
    """An effect that is not linear: ``coef[arm] * function(*covariates)``.

    ``Term(np.square, ["Z1"], coef)`` is U-shaped, and ``Term(np.multiply, ["Z1", "Z2"], coef)``
    is a product.
    """

    function: Callable[..., Floats]
    covariates: Sequence[str]
    coef: Floats


@dataclass(frozen=True)
class Subjects:
    """Rows that belong together, such as a patient's visits or a centre's patients.

    Attributes
    ----------
    rows : int
        How many rows each subject has.
    sd : float
        Of a normal effect that a subject's rows share. It is added to the linear predictor.
    same_covariates, same_arm : bool
        Whether those rows also share their covariates, and their arm.
    """

    rows: int
    sd: float = 1.0
    same_covariates: bool = False
    same_arm: bool = False
