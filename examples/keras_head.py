"""Trains CNN-Trans-Enc with plain Keras, and the paper's two learning rates in one `fit`.

python examples/keras_head.py examples/tickets_train.csv sentence-transformers/all-MiniLM-L6-v2
"""

import sys

import cnntrans_tf as ct

data, backbone = sys.argv[1:]
features = ct.extract(data, backbone=backbone)
train, validation = features.split(0.1, seed=0)
batches = train.dataset(batch_size=32, shuffle=True)
epochs = 10

model = ct.heads.CNNTransEnc(features.spec)
model.adapt(train)
recipe = ct.Recipe(learning_rate=3e-4, cnn_learning_rate=1e-4)
model.compile(
    optimizer=ct.training.make_optimizer(recipe, steps=epochs * len(batches)),
    loss="sparse_categorical_crossentropy",
    metrics=["accuracy"],
)
model.fit(batches, validation_data=validation.dataset(), epochs=epochs, shuffle=False, verbose=2)

print(ct.TextClassifier.from_head(model, features).predict(["Where is my parcel?"]))
