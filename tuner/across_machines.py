"""One search on several machines. Run this on each, with its own task index in TF_CONFIG.

    export TF_CONFIG='{"cluster": {"worker": ["10.0.0.1:2222", "10.0.0.2:2222"]},
                       "task": {"type": "worker", "index": 0}}'
    CNNTRANS_CACHE=/shared/cache python tuner/across_machines.py /shared/data.csv /shared/run

The cache and the output folder must be on a disk that all of them see. The first is the chief. Its
port has no authentication, so give it an address on a private network.
"""

import argparse
from pathlib import Path

import cnntrans_tf as ct

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--space", default="both", help="or a space file")
parser.add_argument("--max-trials", type=int)
arguments = vars(parser.parse_args())

data, out = arguments.pop("data"), arguments.pop("out") / "model"
result = ct.search.run(data, out=out, budget="20m", strategy="multi-worker", **arguments)
if result.classifier:
    print(f"Saved after {result.summary['trials']} trials:", result.summary["best"])
