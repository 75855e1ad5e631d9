"""Runs Hyperband on two logical devices, which only a new process can set up."""

import json
import sys

import tensorflow as tf

tf.config.set_visible_devices([], "GPU")
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import keras  # noqa: E402

import cnntrans_tf as ct  # noqa: E402

data, backbone, folder = sys.argv[1:]
features = ct.extract(data, backbone=backbone, layers=2, features="tokens_1")
train, validation = features.split(0.2)
strategy = tf.distribute.MirroredStrategy(
    ["CPU:0", "CPU:1"], cross_device_ops=tf.distribute.ReductionToOneDevice()
)
runs = []


class Steps(keras.callbacks.Callback):
    def counts(self):
        optimizer = self.model.optimizer
        return [
            int(item.iterations.numpy())
            for item in [optimizer, *getattr(optimizer, "optimizers", [])]
        ]

    def on_train_begin(self, logs=None):
        replicas = len(self.model.trainable_weights[0].value.values)
        runs.append({"replicas": replicas, "first": self.counts()})

    def on_train_end(self, logs=None):
        runs[-1]["last"] = self.counts()


space = {"head": "softmax", "layer": 2, "fine_tune": 1, "steps": 24}
tuner = ct.search.BayesianHyperband(
    ct.search.HeadHyperModel(features.spec, space, features.backbone),
    objective="val_accuracy",
    max_epochs=2,
    factor=2,
    seed=1,
    distribution_strategy=strategy,
    directory=folder,
)
tuner.oracle.max_trials = 3  # One bracket, of two trials and a promotion.
tuner.search(train, validation_data=validation, callbacks=[Steps()], verbose=0)
for run, trial in zip(runs, tuner.oracle.trials.values(), strict=True):
    run.update(status=trial.status, parent=trial.hyperparameters.values.get("tuner/trial_id"))
classifier = ct.TextClassifier.from_head(tuner.get_best_models()[0], features)
print(json.dumps({"runs": runs, "label": classifier.predict(["my pear"])[0]}))
