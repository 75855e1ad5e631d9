"""Stack and token heads together, against a clock: what `cnntrans search` does.

python tuner/both_in_a_budget.py examples/tickets_train.csv runs/both
"""

import argparse
from pathlib import Path

import cnntrans_tf as ct

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--space", default="both", help="or a space file")
parser.add_argument("--budget", default="3m")
arguments = parser.parse_args()

result = ct.search.run(
    arguments.data,
    out=arguments.out / "model",
    budget=arguments.budget,
    space=arguments.space,
    backbone=arguments.backbone,
)
print("Saved:", result.summary["best"])
print("Report:", result.summary["report"])
