"""Each command as library calls. It returns its JSON, and the text to print without `--json`."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

import cnntrans_tf as ct
from cnntrans_tf.answers import check_top_k
from cnntrans_tf.atomic import check_writable
from cnntrans_tf.budget import parse_budget
from cnntrans_tf.catalogue import import_heads
from cnntrans_tf.cli import printing
from cnntrans_tf.data import Columns, Dialect, Examples, read_examples, summarize
from cnntrans_tf.data.checks import check_paired, check_pairing
from cnntrans_tf.data.labels import training_classes
from cnntrans_tf.data.predictions import RowsToPredict
from cnntrans_tf.data.reading import read_texts, with_held_out
from cnntrans_tf.data.writing import check_table_target, save_table, write_table
from cnntrans_tf.errors import InputError
from cnntrans_tf.metrics.decision import Decision
from cnntrans_tf.placement import Placement
from cnntrans_tf.records import free_cache, list_cache
from cnntrans_tf.records.labelled import check_labelled_target, write_labelled
from cnntrans_tf.records.store import cache_root
from cnntrans_tf.reports import check_report_target
from cnntrans_tf.saving.manifest import check_model_target, read_manifest
from cnntrans_tf.serving.export import check_export_target

Output = tuple[dict[str, Any], str]


def run(arguments: Namespace) -> Output:
    for module in getattr(arguments, "head_module", []):
        import_heads(module)
    placement = Placement(getattr(arguments, "strategy", "auto"))
    with placement.naming_losses():
        result, text = _COMMANDS[arguments.command](arguments)
        if arguments.command != "search":
            placement.gather(0)  # TensorFlow would take a worker that left early for a dead one.
    return (
        result,
        text if placement.is_chief else "This worker is done. The chief has the results.\n",
    )


def _inspect(arguments: Namespace) -> Output:
    summary = summarize(_read(arguments))
    return summary, printing.summary(summary)


def _extract(arguments: Namespace) -> Output:
    if arguments.out:
        check_labelled_target(arguments.out)
    examples = _read(arguments, need_labels=bool(arguments.out))
    features = ct.extract(examples, **_backbone(arguments), beam=getattr(arguments, "beam", None))
    assert features.report is not None
    result = dataclasses.asdict(features.report)
    result["cache"] = result["path"]
    if arguments.out and Placement(arguments.strategy).is_chief:
        result["path"] = str(write_labelled(features, arguments.out))
    return result, printing.extraction(result)


def _train(arguments: Namespace) -> Output:
    classifier = ct.TextClassifier(
        arguments.head,
        **_backbone(arguments),
        **_training(arguments),
        **_deciding(arguments),
        budget=arguments.budget,
    )
    classifier.plan()
    check_model_target(arguments.out)
    train, held = _read_sets(arguments)
    callbacks = []
    if arguments.tensorboard and Placement(arguments.strategy).is_chief:
        check_writable(Path(arguments.tensorboard, "train"))
        training_classes(train)  # `fit` checks this too, but Keras is about to load.
        import keras

        callbacks.append(keras.callbacks.TensorBoard(arguments.tensorboard, write_graph=False))
    classifier.fit(
        train,
        validation_data=held.get("validation"),
        test_data=held.get("test"),
        callbacks=callbacks,
        report=arguments.report,
    )
    classifier.save(arguments.out)
    reports = [report for report in classifier.extraction_.values() if report]
    result = {
        "head": classifier.manifest_.head,
        "backbone": classifier.manifest_.backbone["name"],
        "layers": classifier.backbone_.shape[0],
        "precision_checks": classifier.manifest_.precision_checks,
        "path": arguments.out,
        "report": arguments.report,
        **classifier.scores_,
        "training": classifier.manifest_.training,
        **{
            name: sum(getattr(report, name) for report in reports)
            for name in ("computed", "cached", "truncated")
        },
    }
    return result, printing.training(result)


def _evaluate(arguments: Namespace) -> Output:
    manifest = read_manifest(arguments.model)
    examples = _read(arguments, preferred=manifest.columns, use="test")
    check_pairing(examples, manifest.paired)
    check_report_target(arguments.report)
    result = _load(arguments).evaluate(examples, top_k=arguments.top_k, report=arguments.report)
    return result, printing.scores(result)


def _predict(arguments: Namespace) -> Output:
    manifest = read_manifest(arguments.model)
    if arguments.out:
        check_table_target(Path(arguments.out))
    rows = RowsToPredict(arguments.data, _columns(arguments), manifest.columns, _dialect(arguments))
    check_paired(rows.columns.text_pair is not None, manifest.paired, rows.table.source)
    table = _load(arguments).predict_table(rows, arguments.top_k)
    if arguments.out:
        save_table(table, Path(arguments.out))
        result = {"rows": rows.count, "path": arguments.out}
        return result, f"Wrote {rows.count:,} rows to {arguments.out}\n"
    if arguments.json:
        predictions = [row for _, row in table.read()]
        return {"rows": rows.count, "path": None, "predictions": predictions}, ""
    write_table(table, arguments.stdout)
    return {}, ""


def _compare(arguments: Namespace) -> Output:
    if len({Path(path).resolve() for path in arguments.data}) < len(arguments.data):
        raise InputError("The same file is named twice. Give each data set once.")
    result = ct.compare(
        {path: _read(arguments, path) for path in arguments.data},
        heads=arguments.heads,
        folds=arguments.folds,
        seeds=arguments.seeds,
        out=arguments.out,
        **_backbone(arguments),
        **_training(arguments),
    ).to_dict()
    result["report"] = str(Path(arguments.out, "report.html"))
    return result, printing.comparison(result)


def _search(arguments: Namespace) -> Output:
    data, held = _read_sets(arguments)
    result = ct.search.run(
        data,
        fine_tune=arguments.fine_tune and arguments.fine_tune.replace(" ", "").split(","),
        head=arguments.baseline,
        validation_data=held.get("validation"),
        test_data=held.get("test"),
        **_chosen(arguments, "out", "budget", "space", "tuner", "max_trials", "restart", "seed"),
        **_chosen(arguments, "max_latency", "workers"),
        **_backbone(arguments),
        **_deciding(arguments),
    ).summary
    return result, "" if "worker" in result else printing.search(result)


def _export(arguments: Namespace) -> Output:
    check_export_target(arguments.dir, arguments.precision)
    preferred = read_manifest(arguments.model).columns if arguments.check else None
    texts = read_texts(arguments.check, preferred=preferred) if arguments.check else None
    classifier = _load(arguments)
    if texts is not None:
        classifier.check_precision(texts, arguments.precision)
    path = classifier.export(arguments.dir, arguments.precision, arguments.top_k)
    classes = [str(name) for name in classifier.classes_]
    result = {"path": str(path), "version": int(path.name), "classes": classes}
    result["precision_checks"] = classifier.manifest_.precision_checks
    return result, f"Exported version {path.name} to {path}\n"


def _cache(arguments: Namespace) -> Output:
    if arguments.free and not (arguments.backbone or arguments.unused_for or arguments.all):
        raise InputError("Say what to free, with --backbone, --unused-for or --all.")
    age = parse_budget(arguments.unused_for, "--unused-for") if arguments.unused_for else 0
    entries = list_cache(arguments.cache, arguments.backbone or None, age)
    if arguments.free:
        free_cache(entries)
    result = {
        "path": str(cache_root(arguments.cache)),
        "entries": list(map(dataclasses.asdict, entries)),
        "bytes": sum(entry.bytes for entry in entries),
        "freed": arguments.free,
    }
    return result, printing.cache(result)


def _read(arguments: Namespace, data: str | None = None, **options: Any) -> Examples:
    columns, dialect = _columns(arguments), _dialect(arguments)
    return read_examples(data or arguments.data, columns, dialect=dialect, **options)


def _read_sets(arguments: Namespace) -> tuple[Examples, dict[str, Examples]]:
    return with_held_out(
        _read(arguments), arguments.validation, arguments.test, _dialect(arguments)
    )


def _dialect(arguments: Namespace) -> Dialect:
    return Dialect(**_chosen(arguments, *(field.name for field in dataclasses.fields(Dialect))))


def _columns(arguments: Namespace) -> Columns:
    return Columns(
        arguments.text, arguments.text_pair, arguments.label, arguments.group, arguments.multi_label
    )


def _backbone(arguments: Namespace) -> dict[str, Any]:
    settings = ("backbone", "max_length", "long_texts", "layers", "precision")
    return _chosen(arguments, *settings, "cache", "strategy")


def _deciding(arguments: Namespace) -> dict[str, Any]:
    return _chosen(arguments, "metric", "class_weight", "min_confidence")


def _training(arguments: Namespace) -> dict[str, Any]:
    return {"recipe": arguments.recipe, "options": _options(arguments), "seed": arguments.seed}


def _options(arguments: Namespace) -> dict[str, Any]:
    flags = _chosen(arguments, "epochs", "steps", "batch_size", "learning_rate", "fine_tune")
    return {**dict(arguments.set), **flags}


def _chosen(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _load(arguments: Namespace) -> "ct.TextClassifier":
    settings = _chosen(arguments, "backbone", "precision", "cache")
    check_top_k(arguments.top_k)
    floor = _chosen(arguments, "min_confidence")
    Decision(**floor)
    return ct.TextClassifier.load(arguments.model, **settings).set_params(**floor)


_COMMANDS = {
    "inspect": _inspect,
    "extract": _extract,
    "train": _train,
    "evaluate": _evaluate,
    "predict": _predict,
    "compare": _compare,
    "search": _search,
    "export": _export,
    "cache": _cache,
}
