"""The `cnntrans` command: arguments and printing only."""

from cnntrans_tf.cli.running import main

__all__ = ["main"]
