"""The models that trials are set against: the baseline, and the frozen default."""

import dataclasses

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.table import Row
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.confirmation import Answers
from cnntrans_tf.search.folder import SearchFolder
from cnntrans_tf.search.leaderboard import scores_text
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.ranking import Ranking
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.data import TrainingData

# It is trained again on all rows if that takes no more than this share of the budget.
_REFIT_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Reference:
    """All but the `model` are from its first fit, which saw no confirmation row.

    A search of release 0.1 kept no `predictions`.
    """

    model: TrainedModel
    row: Row
    answers: Answers
    features: dict[str, Features]

    @property
    def predictions(self) -> Predictions | None:
        return self.answers.predictions


@dataclasses.dataclass(frozen=True)
class References:
    """Trains each once, and keeps it in the search's folder."""

    folder: SearchFolder
    data: TrainingData
    parts: dict[str, Examples]
    clock: Clock

    def get(self, name: str, config: TrainingConfig, features: dict[str, Features]) -> Reference:
        path, backbone = self.folder.path / name, features["train"].backbone
        assert backbone is not None
        if recorded := self.folder.state.get(name):
            runtime, file = backbone.runtime, path.with_suffix(".npz")
            model = TrainedModel.load(
                path, backbone.config.backbone, runtime.precision, runtime.cache
            )
            predictions = Predictions.load(file) if file.exists() else None
            confirmed = np.array(recorded["confirmation"])
            return Reference(model, recorded["row"], Answers(confirmed, predictions), features)

        entry, recipe = config.plan()
        what = "the baseline" if name == "baseline" else "the frozen default"
        log.info("Training %s, %s.", what, entry.name)
        started, deadline = self.clock.spent, Deadline(0.9 * self.clock.left)
        rows = TrainingData(self.parts["train"], self.parts["validation"], None, self.data.classes)
        run = train_model(rows, config, backbone.config, backbone.runtime, [deadline])
        if deadline.reached:
            log.warning("The budget ran out while %s was training. Give a larger one.", what)
        model, predictions = (
            run.model,
            Predictions.of(run.model.head, features, run.result.held_out),
        )
        row: Row = {
            "head": entry.name,
            "backbone": backbone.checkpoint.name,
            "accuracy": predictions.accuracy(features["validation"]),
            "brier": Ranking(features).score(predictions),
            "seconds": self.clock.spent - started,
            "ended": self.clock.spent,
            "options": {**(config.options or {}), "fine_tune": recipe.fine_tune},
        }
        confirmed = model.decision.choose(predictions.on(features["confirmation"]))
        log.info("%s: %s.", what.removeprefix("the ").capitalize(), scores_text(row))
        growth = len(self.data.train) / len(self.parts["train"])
        if row["seconds"] * growth < _REFIT_SHARE * self.clock.budget:
            train = dataclasses.replace(self.data.train, splits={})
            rows = TrainingData(train, self.data.held_out.get("validation"))
            model = train_model(rows, config, backbone.config, backbone.runtime).model
        model.save(path)
        predictions.save(path.with_suffix(".npz"))
        # One that was cut short is not recorded, so that a larger budget trains it whole.
        if not deadline.reached:
            recorded = {"row": row, "confirmation": confirmed.tolist()}
            self.folder.update(**{name: recorded}, spent=self.clock.spent)
        return Reference(model, row, Answers(confirmed, predictions), features)
