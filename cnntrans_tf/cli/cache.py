"""`cnntrans cache`."""

import time
from argparse import ArgumentParser, Namespace

from cnntrans_tf.cli import printing
from cnntrans_tf.cli.fields import add_field
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import free_cache, list_cache
from cnntrans_tf.records.cache_cleanup import CacheEntry
from cnntrans_tf.records.store import cache_root
from cnntrans_tf.runtime.budget import parse_budget
from cnntrans_tf.runtime.progress import format_size
from cnntrans_tf.runtime.settings import Runtime

SUMMARY = "list what the cache holds, or free it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--backbone", help="only this backbone's entries, by name or fingerprint")
    parser.add_argument("--unused-for", metavar="TIME", help="only those not used for, say, 30d")
    parser.add_argument("--free", action="store_true", help="remove the chosen entries")
    parser.add_argument("--all", action="store_true", help="with --free, choose every entry")
    add_field(parser, Runtime, "cache", metavar="DIR")


def run(arguments: Namespace) -> printing.Output:
    if arguments.free and not (arguments.backbone or arguments.unused_for or arguments.all):
        raise InputError("Say what to free, with --backbone, --unused-for or --all.")
    age = parse_budget(arguments.unused_for, "--unused-for") if arguments.unused_for else 0
    entries = list_cache(arguments.cache, arguments.backbone or None, age)
    if arguments.free:
        free_cache(entries)
    path = str(cache_root(arguments.cache))
    size = sum(entry.bytes for entry in entries)
    result = {
        "path": path,
        "entries": [*map(vars, entries)],
        "bytes": size,
        "freed": arguments.free,
    }
    if not entries:
        return result, f"No such entries in {path}\n"
    header = ("backbone", "fingerprint", "content", "rows", "size", "last used")
    total = f"{'Freed ' if arguments.free else ''}{format_size(size)} in {path}\n"
    return result, printing.table(header, [*map(_cells, entries)]) + total


def _cells(entry: CacheEntry) -> tuple[str, ...]:
    rows = f"{max(entry.rows.values(), default=0):,}"
    size = format_size(entry.bytes)
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
    return entry.backbone, entry.fingerprint, entry.content, rows, size, used
