"""The default head's score on whole data sets, with its time, memory and size.

Each set is trained on its training split, and scored on its test split or else its validation one.
"""

import resource
import tempfile
from pathlib import Path

import corpora

import cnntrans_tf as ct

SCORED_ON_VALIDATION = ("sst2", "mrpc", "cola")


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument(
        "--sets", nargs="+", default=["banking77", "sst5", "sst2", "trec6", "mrpc", "cola"]
    )
    parser.add_argument(
        "--timed", nargs="*", default=["banking77"], help="sets to time extraction on"
    )
    arguments = parser.parse_args()
    print(f"{arguments.backbone} on {corpora.hardware()}\n")
    print(
        "| set | rows | accuracy | left-out | calibration error | auto chose | "
        "fit, s | extraction, s | head, MB | peak so far, GB |"
    )
    print("|---|--:|--:|--:|--:|---|--:|--:|--:|--:|")
    for name in arguments.sets:
        train = corpora.split(arguments.data, name, "train")
        test = corpora.split(
            arguments.data, name, "validation" if name in SCORED_ON_VALIDATION else "test"
        )
        # The rows may be cached, so extraction is timed on a tenth of them, into an empty cache.
        with tempfile.TemporaryDirectory() as folder:
            extraction = "-"
            if name in arguments.timed:
                tenth = train.take(range(0, len(train), 10))
                seconds = ct.extract(
                    tenth, backbone=arguments.backbone, cache=folder
                ).report.seconds
                extraction = f"{10 * seconds:.0f}"
            classifier = ct.TextClassifier(backbone=arguments.backbone).fit(train, test_data=test)
            classifier.save(Path(folder, "model"))
            size = Path(folder, "model", "head.keras").stat().st_size / 1e6
        scores, facts = classifier.scores_, classifier.manifest_.training
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        cells = [
            name,
            f"{len(train):,}",
            *(f"{100 * scores[part]['accuracy']:.1f}" for part in ("test", "validation")),
        ]
        cells += [f"{scores['test']['calibration_error']:.3f}", " + ".join(facts["members"])]
        cells += [f"{facts['seconds']:.0f}", extraction, f"{size:.0f}", f"{peak:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        del classifier


if __name__ == "__main__":
    main()
