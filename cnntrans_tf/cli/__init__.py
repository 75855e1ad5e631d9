"""The `cnntrans` command: arguments and printing only."""

from cnntrans_tf.cli.arguments import main

__all__ = ["main"]
