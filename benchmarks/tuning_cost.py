"""An epoch of tuning the top layers, beside one of tuning them all, on the same rows in turns."""

import time

import corpora
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import input_names


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", default="2")
    arguments = parser.parse_args()
    features = ct.extract(
        corpora.whole(arguments.data, "sst2", arguments.rows), backbone=arguments.backbone
    )
    entry, runs = find_head("nas-cola"), {}
    for layers in ("all", arguments.layers):
        recipe = entry.recipe("default", {"fine_tune": layers})
        model = ct.training.build_head(entry, features.spec, recipe, backbone=features.backbone)
        ct.training.compile_head(model, recipe, steps=100)
        batches = features.dataset(input_names(model), shuffle=True)
        model.fit(batches.take(1), shuffle=False, verbose=0)  # Tracing.
        runs[layers] = model, batches, []
    for _ in range(arguments.rounds):
        for model, batches, times in runs.values():
            started = time.perf_counter()
            model.fit(batches, shuffle=False, verbose=0)
            times.append(time.perf_counter() - started)
    full, top = (np.array(times) for *_, times in runs.values())
    print(f"{arguments.backbone} on {corpora.hardware()}, {features.lengths().sum()} tokens")
    print(f"All layers: {np.median(full):.1f} s. Top {arguments.layers}: {np.median(top):.1f} s.")
    print("Ratio in each round:", ", ".join(f"{ratio:.3f}" for ratio in top / full))


if __name__ == "__main__":
    main()
