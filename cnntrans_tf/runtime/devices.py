"""TensorFlow's devices, and the strategies on them."""

import contextlib
import functools

import tensorflow as tf

from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log


def count_gpus() -> int:
    return len(tf.config.get_visible_devices("GPU"))


def is_default(strategy: tf.distribute.Strategy) -> bool:
    """Whether it is what `tf.distribute.get_strategy` gives outside any scope."""
    return type(strategy).__name__.startswith("_DefaultDistributionStrategy")


@functools.cache
def make_strategy(request: str) -> tf.distribute.Strategy | None:
    kind, _, listed = request.partition(":")
    if kind == "multi-worker":
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except RuntimeError as error:
            raise InputError(
                f"Cannot start the workers: {error} Choose the strategy before any other "
                "TensorFlow work."
            ) from error
    if request == "one-device":
        return None
    devices = _listed_devices(listed) if listed else _logical_devices("GPU")
    if kind == "one-device":
        if len(devices) > 1:
            raise InputError(f"one-device takes one device, not {listed}. Use mirrored.")
        return tf.distribute.OneDeviceStrategy(devices[0])
    if kind == "mirrored" and not devices:
        devices = _logical_devices("CPU")
    if len(devices) < 2 and not listed:
        if kind == "mirrored":
            log.warning("There is only one device, so nothing is mirrored.")
        return None
    # The default, collective reduction fails once two models in a process differ in shape.
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())


def all_gather(strategy: tf.distribute.Strategy, value: float) -> list[float]:
    """Every replica's `value`."""
    return _all_gather(strategy, tf.constant([value], tf.float64)).numpy().tolist()


@tf.function(autograph=False)
def _all_gather(strategy: tf.distribute.Strategy, value: tf.Tensor) -> tf.Tensor:
    def replica(value: tf.Tensor) -> tf.Tensor:
        return tf.distribute.get_replica_context().all_gather(tf.identity(value), axis=0)

    return strategy.experimental_local_results(strategy.run(replica, (value,)))[0]


def _logical_devices(kind: str | None = None) -> list[str]:
    devices = tf.config.list_logical_devices(kind)
    return [device.name.removeprefix("/device:") for device in devices]


def _listed_devices(listed: str) -> list[str]:
    """Several CPUs are logical ones, made here if TensorFlow has not yet started."""
    names = [name.strip().upper().lstrip("/").removeprefix("DEVICE:") for name in listed.split(",")]
    if (cpus := sum(name.startswith("CPU") for name in names)) > 1:
        with contextlib.suppress(RuntimeError):
            cpu = tf.config.list_physical_devices("CPU")[0]
            parts = [tf.config.LogicalDeviceConfiguration()] * cpus
            tf.config.set_logical_device_configuration(cpu, parts)
    known = _logical_devices()
    names = [name if ":" in name else f"{name}:0" for name in names]
    for name in names:
        if name not in known or names.count(name) > 1:
            hint = " For a GPU, install the extra: pip install '.[gpu]'." if "GPU" in name else ""
            raise InputError(
                f"There is no device {name}, or it is named twice. TensorFlow sees: "
                f"{', '.join(known)}.{hint}"
            )
    return names
