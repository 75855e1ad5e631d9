"""The models that trials are set against: the baseline, and the default head."""

import dataclasses

import numpy as np

from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.head_files import save_model
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.folder import ReferenceRecord, SearchFolder
from cnntrans_tf.search.ranking import Answers, Ranking
from cnntrans_tf.search.rows import SearchFeatures, SearchRows, save_predictions
from cnntrans_tf.search.summary import Entry
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.candidate import Candidate
from cnntrans_tf.training.data import TrainingData

# One is trained again on all rows if that takes no more than this share of the budget.
_REFIT_SHARE = 0.2
_TITLES = {"baseline": "the baseline", "frozen": "the frozen default"}


@dataclasses.dataclass(frozen=True)
class Reference:
    """All but the `model` are from its first fit, which saw no confirmation row."""

    model: TrainedModel
    entry: Entry
    answers: Answers
    features: SearchFeatures

    def candidate(self) -> Candidate:
        return Candidate("frozen default", self.model.head.model, self.answers.predictions)


@dataclasses.dataclass(frozen=True)
class References:
    """Trains each once, and keeps it in the search's folder."""

    folder: SearchFolder
    data: TrainingData
    rows: SearchRows
    clock: Clock

    def get(self, name: str, config: TrainingConfig, features: SearchFeatures) -> Reference:
        """`name` is `baseline` or `frozen`."""
        record: ReferenceRecord | None = getattr(self.folder.state, name)
        if record is None:
            return self._train(name, config, features)
        path = self.folder.path / name
        runtime = features.store.runtime
        address = features.store.backbone.checkpoint.address
        model = TrainedModel.load(path, address, runtime.precision, runtime.cache, runtime.engine)
        predictions = features.load_predictions(path.with_suffix(".npz"))
        return Reference(
            model, record.row, Answers(np.array(record.confirmation), predictions), features
        )

    def _train(self, name: str, config: TrainingConfig, features: SearchFeatures) -> Reference:
        store = features.store
        head, recipe = config.entry_and_recipe()
        log.info("Training %s, %s.", _TITLES[name], head.name)
        started = self.clock.spent
        deadline = Deadline(0.9 * self.clock.left)
        part = TrainingData(self.rows.train, self.rows.parts["validation"], None, self.data.classes)
        run = train_model(part, config, store.backbone.config, store.runtime, [deadline])
        if deadline.reached:
            log.warning(
                "The budget ran out while %s was training. Give a larger one.", _TITLES[name]
            )
        predictions = features.predict(run.fitted.head, run.fitted.held_out)
        answers = Answers.of(predictions, run.model.decision, features)
        entry = Entry(
            head=head.name,
            backbone=store.backbone.checkpoint.name,
            accuracy=Ranking(features).accuracy(predictions),
            brier=Ranking(features).score(predictions),
            seconds=self.clock.spent - started,
            ended=self.clock.spent,
            options={**(config.options or {}), "fine_tune": recipe.fine_tune},
        )
        log.info(
            "%s: %s.",
            _TITLES[name].removeprefix("the ").capitalize(),
            entry.scores(self.data.train.task),
        )

        model = run.model
        growth = len(self.data.train) / len(self.rows.train)
        if entry.seconds * growth < _REFIT_SHARE * self.clock.budget:
            train = dataclasses.replace(self.data.train, splits={})
            whole = TrainingData(train, self.data.held_out.get("validation"))
            model = train_model(whole, config, store.backbone.config, store.runtime).model
        path = self.folder.path / name
        save_model(path, model.manifest, model.head.model, model.tokenizer)
        save_predictions(predictions, path.with_suffix(".npz"))
        # One that was cut short is not recorded, so that a larger budget trains it whole.
        if not deadline.reached:
            record = ReferenceRecord(entry, answers.labels.tolist())
            self.folder.update(**{name: record}, spent=self.clock.spent)
        return Reference(model, entry, answers, features)
