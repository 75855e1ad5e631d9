"""The five stack heads, under stock Hyperband.

python tuner/stack_hyperband.py examples/tickets_train.csv runs/stack
"""

import argparse
from pathlib import Path

import keras_tuner

import cnntrans_tf as ct

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--space", default="stack", help="or a space file")
arguments = parser.parse_args()

features = ct.extract(arguments.data, backbone=arguments.backbone)
train, validation = features.split(0.2, seed=0)

tuner = keras_tuner.Hyperband(
    ct.search.HeadHyperModel(features.spec, arguments.space),
    objective="val_accuracy",
    max_epochs=12,  # A whole run of any head's recipe.
    directory=arguments.out,
    overwrite=True,
)
tuner.search(train, validation_data=validation, verbose=0)

print("Best values:", tuner.get_best_hyperparameters()[0].values)
ct.TextClassifier.from_head(tuner.get_best_models()[0], features).save(arguments.out / "model")
