"""How soon each tuner reaches a score, over many replays of a table of real trials.

Run `record`, `replay` and `report` in turn.
"""

import json
import logging
from pathlib import Path
from unittest import mock

import harness
import numpy as np
from harness import MINILM, Arguments, header, resumed, row
from matplotlib.figure import Figure
from replay import Outcome, Replay
from trial_table import LONGEST, TrialTable

from cnntrans_tf.runtime import devices
from cnntrans_tf.search.config import TUNERS

BUDGETS = [LONGEST // share for share in (8, 4, 2, 1)]


def record(arguments: Arguments) -> None:
    """Runs 60 configurations on each set."""
    for name in arguments.sets:
        table = TrialTable(arguments, name)
        print(name, f"{table.speeds[0]:.3g} multiplications a second")
        for number in range(len(table.configurations))[arguments.worker :: arguments.workers]:
            table.record(number)


def replay(arguments: Arguments) -> None:
    """Replays each tuner under each budget, once for each seed."""
    for name in arguments.sets:
        table = TrialTable(arguments, name)
        player = Replay(table)
        with mock.patch.object(devices, "multiplications_per_second", table.speeds.__getitem__):
            for seed in range(arguments.worker, arguments.seeds, arguments.workers):
                resumed(outcomes_file(table, seed), outcomes, player, seed)


def outcomes(player: Replay, seed: int) -> list[list[Outcome]]:
    return [[player.search(tuner, budget, seed) for budget in BUDGETS] for tuner in TUNERS]


def outcomes_file(table: TrialTable, seed: int) -> Path:
    return table.folder / "replays" / f"{seed}.json"


def report(arguments: Arguments) -> None:
    """The mean accuracy and Brier score by budget, as a table and in `tuner.png`."""
    figure = Figure((3.2 * len(arguments.sets), 5), layout="constrained")
    panels = figure.subplots(2, len(arguments.sets), sharex=True, squeeze=False)
    header("set", "tuner", *(f"{budget} s" for budget in BUDGETS), "trials", "standard errors")
    for name, (upper, lower) in zip(arguments.sets, panels.T, strict=True):
        table = TrialTable(arguments, name)
        files = (outcomes_file(table, seed) for seed in range(arguments.seeds))
        figures = np.array([json.loads(file.read_text()) for file in files])
        errors = figures.std(axis=0).max(axis=1) / np.sqrt(len(figures))
        for tuner, means, error in zip(TUNERS, figures.mean(axis=0), errors, strict=True):
            cells = (f"{accuracy:.2f} ({brier:.4f})" for accuracy, brier, _ in means)
            row(name, tuner, *cells, means[-1, -1], f"{error[0]:.2f} ({error[1]:.4f})")
            upper.plot(BUDGETS, means[:, 0], marker="o", label=tuner)
            lower.plot(BUDGETS, means[:, 1], marker="o")
        upper.set(title=name, xscale="log")
        lower.set(xlabel="Budget, in seconds")
        lower.set_xticks(BUDGETS, map(str, BUDGETS))
        lower.minorticks_off()
    panels[0, 0].set(ylabel="Accuracy (%)")
    panels[1, 0].set(ylabel="Brier score (lower is better)")
    panels[0, 0].legend(frameon=False)
    figure.savefig(arguments.out / "tuner.png", dpi=100)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = harness.parser(__doc__, MINILM)
    parser.add_argument("--sets", nargs="+", default=["sst2", "trec6", "banking77"])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--workers", type=int, default=1, help="processes, with a core each")
    parser.add_argument("--worker", type=int, default=0, help="which of them this is")
    harness.run(parser, record, replay, report)
