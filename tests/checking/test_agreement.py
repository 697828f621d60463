"""A quick subset of the agreement study, on other seeds than those it reports."""

import pytest

from validation.agreement import PENALTIES, agreement


@pytest.mark.parametrize("name", PENALTIES)
def test_the_default_solver_agrees_with_the_reference(name):
    first = 2000 + 4 * list(PENALTIES).index(name)
    rows = [row for i in range(4) for row in agreement(name, first + i, every_step=i == 0)]
    assert [row["fault"] for row in rows] == [""] * len(rows)
    assert not any(row["below"] for row in rows)
    assert any(row["reference"] for row in rows)
