"""The process's memory after 200 trials of a search, over that after 20."""

import logging
import os
import resource
import tempfile
from pathlib import Path

import corpora

import cnntrans_tf as ct


class Watcher(logging.Handler):
    """Notes the resident and the peak memory, in MB, as each trial is reported."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Trial"):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            self.sizes.append((pages * os.sysconf("SC_PAGE_SIZE") / 2**20, peak))
            print(f"{self.sizes[-1][0]:.0f} MB. {record.getMessage()}", flush=True)


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--space", default="all")
    parser.add_argument("--fine-tune", default="1")
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    logger = logging.getLogger("cnntrans_tf")
    logger.addHandler(watcher := Watcher())
    logger.setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        ct.search.run(
            corpora.whole(arguments.data, "trec6", arguments.rows),
            out=Path(folder, "model"),
            budget="2h",
            space=arguments.space,
            fine_tune=arguments.fine_tune.split(","),
            # Random proposals keep changing the architecture, which is the hardest case.
            tuner="hyperband",
            max_trials=arguments.trials,
            backbone=arguments.backbone,
        )
    for place, name in enumerate(["Resident", "Peak"]):
        early, late = watcher.sizes[19][place], watcher.sizes[-1][place]
        print(
            f"{name}: {early:.0f} MB after 20 trials, {late:.0f} MB after {len(watcher.sizes)}: "
            f"{late / early:.2f} times"
        )


if __name__ == "__main__":
    main()
