"""Token heads, frozen or on tuned layers, under Bayesian Hyperband and `MirroredStrategy`.

python tuner/tokens_bayesian_hyperband.py examples/tickets_train.csv runs/tokens
"""

import argparse
from pathlib import Path

import keras_tuner
import tensorflow as tf

import cnntrans_tf as ct

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--space", default=Path(__file__).parent / "spaces" / "light_tokens.toml")
arguments = parser.parse_args()

features = ct.extract(arguments.data, backbone=arguments.backbone, features="tokens")
train, validation = features.split(0.2, seed=0)

tuner = ct.search.BayesianHyperband(
    ct.search.HeadHyperModel(features.spec, arguments.space, backbone=features.backbone),
    objective=keras_tuner.Objective("val_calibrated_brier", "min"),
    # The default way of summing gradients fails once two trials differ in shape.
    distribution_strategy=tf.distribute.MirroredStrategy(
        cross_device_ops=tf.distribute.ReductionToOneDevice()
    ),
    directory=arguments.out,
    overwrite=True,
)
tuner.search(train, validation_data=validation, verbose=0)

print("Best values:", tuner.get_best_hyperparameters()[0].values)
head = tuner.get_best_models()[0]
ct.training.calibrate(head, validation)
ct.TextClassifier.from_head(head, features).save(arguments.out / "model")
