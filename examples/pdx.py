"""
Twenty drugs in colorectal tumours
==================================

The application of Ma, Zeng and Liu (2022), on the xenograft study of Gao et al. (2015) with the 93
biomarkers of Rashid et al. The data are not distributed with fusionitr::

    python examples/pdx.py FOLDER [--published] [--out DIR]

``FOLDER`` holds ``mice.csv``, with the columns ``line``, ``treatment`` and ``y``, and
``lines_screened_on_outcome.csv``, with ``line`` and the biomarkers. These were chosen using the
outcomes of the same mice, so no held-out value is shown: it would be flattered.
"""

import argparse
import sys
from pathlib import Path

from fusionitr import SCAF, read_table, verify
from fusionitr.files import table_bytes, write_folder
from fusionitr.plots import plot_dendrogram

parser = argparse.ArgumentParser(description="Group the 20 treatments of the PDX study.")
parser.add_argument("folder", type=Path, help="with mice.csv and lines_screened_on_outcome.csv")
parser.add_argument("--published", action="store_true", help="use the paper's recipe")
parser.add_argument("--out", type=Path, default=Path("pdx-example"), help="the folder to write")
arguments = parser.parse_args()

mice = read_table(arguments.folder / "mice.csv", ["line", "treatment", "y"])
lines = read_table(arguments.folder / "lines_screened_on_outcome.csv")
treated = mice[mice["treatment"] != "untreated"].merge(lines, on="line", validate="many_to_one")

# All mice of a line carry the same tumour, so they share an effect, and a fold.
model = (SCAF.as_published if arguments.published else SCAF)(solver="fista", random_state=0)
biomarkers = treated[lines.columns.drop("line")]
model.fit(biomarkers, treated["y"], treated["treatment"], subject=treated["line"])
print(model.summary(), end="\n\n")

solution = model.solution_
check = verify(solution.loss, solution.penalty, solution.lam, solution, solvers=("clarabel",))
print(check)

write_folder(arguments.out, {"pdx.csv": table_bytes(treated)}, overwrite=True)
plot_dendrogram(model).figure.savefig(arguments.out / "dendrogram.png", dpi=150)
print(
    f"\nWrote {arguments.out / 'dendrogram.png'}. For a full report, whose value is flattered:\n"
    f"  fusionitr fit {arguments.out / 'pdx.csv'} --outcome y --treatment treatment --subject line"
)
if not check.passed:
    sys.exit("Clarabel did not confirm the solution.")
