"""TensorFlow's devices, and the strategies on them."""

import contextlib
import functools
import time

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


@functools.cache
def multiplications_per_second(solved: bool = False) -> float:
    """A head that is `solved` runs in NumPy, on the CPU, even beside a GPU."""
    on_gpu = count_gpus() and not solved
    size = 4096 if on_gpu else 768
    times = []
    with tf.device("GPU:0" if on_gpu else "CPU:0"):
        matrix = tf.ones((size, size))
        for _ in range(10):
            started = time.perf_counter()
            float(tf.matmul(matrix, matrix)[0, 0])
            times.append(time.perf_counter() - started)
    return size**3 / min(times)


@functools.cache
def prepare_devices(devices: str, expects_gpu: bool) -> None:
    """Once in a process."""
    # Recent GPUs would otherwise round every float32 product's inputs to ten bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    log.info("Running on %s.", devices)
    if expects_gpu and not tf.config.list_physical_devices("GPU"):
        log.warning(
            "This machine has an NVIDIA GPU that TensorFlow cannot use, so the work runs on the "
            "CPU. Install the extra with pip install '.[gpu]', and set TF_CPP_MIN_LOG_LEVEL=0 to "
            "see what is missing. CUDA_VISIBLE_DEVICES=-1 silences this."
        )
