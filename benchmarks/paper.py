"""The protocol of the CNN-Trans-Enc paper. With no options it is the full one, on all six sets."""

import logging

import corpora

import cnntrans_tf as ct

SETS = ["imdb", "yelp5", "sst5", "amazon_polarity", "ag_news", "dbpedia14"]
HEADS = ["softmax", "kim-cnn", "cnn-cls", "trans-enc", "cnn-trans-enc"]


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--out", required=True, help="for the runs and the report")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--rows", type=int, help="a sample of each set, in place of all of it")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=6000, help="a sixth of them warm up")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cnntrans_tf").setLevel(logging.INFO)

    result = ct.compare(
        {name: corpora.whole(arguments.data, name, arguments.rows) for name in arguments.sets},
        heads=HEADS,
        folds=arguments.folds,
        seeds=arguments.seeds,
        recipe="paper",
        options={"steps": arguments.steps},
        out=arguments.out,
        backbone=arguments.backbone,
    )
    parts = {**result.datasets, "all": result}
    print(f"| head | {' | '.join(parts)} |\n|---|{'--:|' * len(parts)}")
    for head in HEADS:
        scores = [part.heads[head]["accuracy"] for part in parts.values()]
        cells = [
            f"{100 * s['mean']:.1f}" + ("" if s["std"] is None else f" ± {100 * s['std']:.1f}")
            for s in scores
        ]
        print(f"| `{head}` | {' | '.join(cells)} |")
    for name, part in parts.items():
        print(f"\n{name}: {part.verdict}")


if __name__ == "__main__":
    main()
