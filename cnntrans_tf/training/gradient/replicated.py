"""`model.fit` for several replicas, on one machine or more.

Keras's own fails under `MultiWorkerMirroredStrategy`, and weighs the replicas of an uneven batch
alike. Here each takes its share of the same global batch, weighted by its rows, so the update is
that of one device.
"""

from collections.abc import Callable, Iterator, Sequence

import keras
import tensorflow as tf

from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.training.callbacks import Logs

# From a replica's number and the count of replicas to `Features.dataset(share=...)`.
Shares = Callable[[tuple[int, int] | None], tf.data.Dataset]


def fit_anywhere(
    model: keras.Model,
    train: Shares,
    validation: Shares | None,
    epochs: range,
    steps_per_epoch: int,
    callbacks: Sequence[keras.callbacks.Callback],
) -> dict[str, list[float]]:
    """Keras's own `fit` on one replica, and `fit_replicated` on several."""
    if model.distribute_strategy.num_replicas_in_sync > 1:
        return fit_replicated(
            model,
            train,
            validation,
            epochs=epochs,
            steps_per_epoch=steps_per_epoch,
            callbacks=callbacks,
        ).history
    return model.fit(
        train(None),
        validation_data=validation(None) if validation else None,
        initial_epoch=epochs.start,
        epochs=epochs.stop,
        steps_per_epoch=steps_per_epoch,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    ).history


def fit_replicated(
    model: keras.Model,
    train: Shares,
    validation: Shares | None = None,
    *,
    epochs: range = range(1),
    steps_per_epoch: int | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> keras.callbacks.History:
    """Fits a model that was built and compiled under a strategy.

    Args:
        model: Compile it with `weighted_metrics`, since a replica with no row of a batch gets one
            that weighs nothing.
        train: From a `share` to its data set, as in `lambda share: rows.dataset(share=share)`.
        validation: The same, for rows to score after each epoch.
        epochs: Such as `range(10)`.
        steps_per_epoch: With it, the data must have no end. Without it, an epoch is one pass.
        callbacks: Keras's.
    """
    placement = Placement(model.distribute_strategy)
    training = _Steps(model, model.train_step, train, placement)
    testing = validation and _Steps(model, model.test_step, validation, placement)
    hooks = keras.callbacks.CallbackList(
        list(callbacks), True, model=model, epochs=epochs.stop, steps=steps_per_epoch, verbose=0
    )
    model.stop_training = False
    logs = {}
    hooks.on_train_begin()
    batches = training.batches()
    for epoch in epochs:
        model.reset_metrics()
        hooks.on_epoch_begin(epoch)
        for step, batch in enumerate(batches if steps_per_epoch else training.batches()):
            hooks.on_train_batch_begin(step)
            hooks.on_train_batch_end(step, training.run(batch))
            if _stopping(model, placement) or step + 1 == steps_per_epoch:
                break
        logs = _results(model)
        if testing:
            model.reset_metrics()
            hooks.on_test_begin()
            for batch in testing.batches():
                testing.run(batch)
            hooks.on_test_end(scores := _results(model))
            logs |= {f"val_{name}": value for name, value in scores.items()}
        hooks.on_epoch_end(epoch, logs)
        if _stopping(model, placement):
            break
    hooks.on_train_end(logs)
    return model.history


def _stopping(model: keras.Model, placement: Placement) -> bool:
    """Clocks differ, and a worker that went on alone would wait for ever."""
    model.stop_training = any(placement.gather(float(model.stop_training)))
    return bool(model.stop_training)


def _results(model: keras.Model) -> dict[str, float]:
    return {name: float(value) for name, value in model.get_metrics_result().items()}


class _Steps:
    def __init__(
        self, model: keras.Model, step: Callable[..., Logs], shares: Shares, placement: Placement
    ) -> None:
        strategy = model.distribute_strategy
        local = len(placement.devices)
        first = placement.index * local
        count = strategy.num_replicas_in_sync
        self._datasets = [shares((first + number, count)) for number in range(local)]
        specs = tuple(dataset.element_spec for dataset in self._datasets)
        with strategy.scope():  # The metrics' variables are made now.
            model._symbolic_build(data_batch=next(iter(self._datasets[0])))

        def run(batches: tuple[object, ...]) -> Logs:
            values = strategy.experimental_distribute_values_from_function(
                lambda context: batches[context.replica_id_in_sync_group % local]
            )
            return strategy.experimental_local_results(strategy.run(step, (values,)))[0]

        self.run = tf.function(run, input_signature=[specs], autograph=False)

    def batches(self) -> Iterator[tuple[object, ...]]:
        return zip(*self._datasets, strict=True)
