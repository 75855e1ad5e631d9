"""`cnntrans serve`."""

import functools
from argparse import ArgumentParser, Namespace

from cnntrans_tf import serving
from cnntrans_tf.cli import options, printing
from cnntrans_tf.errors import InputError
from cnntrans_tf.export.versions import format_of
from cnntrans_tf.serving.current_model import CurrentModel
from cnntrans_tf.storage.paths import local_path

SUMMARY = "answer over HTTP, with TF Serving's REST API"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, or_export=True)
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    parser.add_argument("--port", type=int, default=8501, help="default: 8501. 0 takes a free one")
    parser.add_argument("--name", help="the model's name in the address (default: the folder's)")


def run(arguments: Namespace) -> printing.Output:
    path = local_path(arguments.model).absolute()
    is_version = path.name.isdecimal() and format_of(path)
    name = arguments.name or (path.parent if is_version else path).name
    if "/" in name:
        raise InputError("A model's name is part of its address, and cannot hold a slash.")
    load = functools.partial(options.load_model, arguments)
    current = CurrentModel(path, load, arguments.top_k)
    url = serving.serve(current, name, arguments.host, arguments.port)
    return {"url": url, "name": name, "version": current.version.number}, "Stopped\n"
