"""Searches CNN-Trans-Enc's settings with stock KerasTuner, over one cached extraction.

python tuner/search_head.py examples/tickets_train.csv --out runs/search
"""

import argparse
from pathlib import Path

import keras
import keras_tuner

import cnntrans_tf as ct

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--trials", type=int, default=6)
parser.add_argument("--epochs", type=int, default=8)
arguments = parser.parse_args()

features = ct.extract(arguments.data, backbone=arguments.backbone)
train, validation = features.split(0.2, seed=0)


def build(hp: keras_tuner.HyperParameters) -> keras.Model:
    model = ct.heads.CNNTransEnc(
        features.spec,
        kernel_size=hp.Choice("kernel_size", [3, 5, 7]),
        input_dropout=hp.Float("input_dropout", 0, 0.5),
    )
    model.adapt(train)
    model.compile(
        optimizer=keras.optimizers.Adam(hp.Float("learning_rate", 1e-4, 1e-3, sampling="log")),
        loss="sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


tuner = keras_tuner.RandomSearch(
    build, "val_accuracy", arguments.trials, seed=0, directory=arguments.out, overwrite=True
)
tuner.search(
    train.dataset(shuffle=True),
    validation_data=validation.dataset(),
    epochs=arguments.epochs,
    shuffle=False,
    verbose=0,
)
print("Best settings:", tuner.get_best_hyperparameters()[0].values)
ct.TextClassifier.from_head(tuner.get_best_models()[0], features).save(arguments.out / "model")
