"""Where work runs: on one device, on several, or on several machines."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterator
from typing import Any

from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.progress import log

STRATEGIES = ("auto", "one-device", "mirrored", "multi-worker")


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The workers' addresses, with the chief's first, and this process's place among them."""

    addresses: tuple[str, ...] = ("",)
    index: int = 0

    @classmethod
    def from_environment(cls) -> "Cluster":
        try:
            config = json.loads(os.environ["TF_CONFIG"])
            jobs, task = config["cluster"], config["task"]
            addresses = (*jobs.get("chief", []), *jobs.get("worker", []))
            if task["type"] not in ("chief", "worker") or task["index"] < 0:
                raise ValueError(f"the task is {task}")
            return cls(addresses, addresses.index(jobs[task["type"]][task["index"]]))
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"The strategy multi-worker needs a sound TF_CONFIG ({error!r}), such as "
                '{"cluster": {"worker": ["a:2222", "b:2222"]}, '
                '"task": {"type": "worker", "index": 0}}.'
            ) from error


class Placement:
    """A strategy's name or a `tf.distribute.Strategy`. TensorFlow loads when it is first used.

    A name may list its devices, as in `one-device:GPU:1` or `mirrored:GPU:0,GPU:2`.
    """

    def __init__(self, request: Any = "auto") -> None:
        # Or the first process would take all of each GPU's memory.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        self.request = request
        self.kind, self.cluster = "given", Cluster()
        if isinstance(request, str):
            self.kind, _, listed = request.partition(":")
            if self.kind not in STRATEGIES or (listed and self.kind in ("auto", "multi-worker")):
                raise unknown_name("strategy", request, STRATEGIES)
        elif not hasattr(request, "num_replicas_in_sync"):
            raise InputError(
                f"Give a strategy's name or a tf.distribute.Strategy, not {request!r}."
            )
        if self.kind == "multi-worker" or getattr(_resolver(request), "task_type", None):
            self.cluster = Cluster.from_environment()

    @property
    def is_chief(self) -> bool:
        """Whether this process writes the results."""
        return self.cluster.index == 0

    @property
    def workers(self) -> int:
        return len(self.cluster.addresses)

    @property
    def strategy(self) -> Any:
        """None where TensorFlow's default device will do."""
        return _strategy(self.request) if isinstance(self.request, str) else self.request

    def start(self) -> None:
        """Call it before any op runs, since TensorFlow's devices are fixed from then on."""
        _ = self.strategy

    @property
    def devices(self) -> tuple[str, ...]:
        """This process's own."""
        return tuple(self.strategy.extended.worker_devices) if self.strategy else ("",)

    @property
    def on_gpu(self) -> bool:
        import tensorflow as tf

        gpus = tf.config.get_visible_devices("GPU")
        return any("GPU" in device or (not device and gpus) for device in self.devices)

    @contextlib.contextmanager
    def building(self, mixed: bool = True) -> Iterator[None]:
        """The scope to build a model in. On a GPU, `mixed` has it compute in float16."""
        import keras

        policy = keras.config.dtype_policy()
        if mixed and self.on_gpu:
            keras.config.set_dtype_policy("mixed_float16")
        try:
            with self.strategy.scope() if self.strategy else contextlib.nullcontext():
                yield
        finally:
            keras.config.set_dtype_policy(policy)

    @contextlib.contextmanager
    def naming_losses(self) -> Iterator[None]:
        """Turns TensorFlow's account of a worker that has gone into a plain one."""
        try:
            yield
        except Exception as error:
            lost = ("UnavailableError", "AbortedError", "CancelledError", "DeadlineExceededError")
            if self.workers == 1 or type(error).__name__ not in lost:
                raise
            raise ConnectionError(
                "Another worker has stopped or cannot be reached. See its log, and start the "
                "command again on every machine to resume."
            ) from error

    def gather(self, value: float) -> list[float]:
        """Every worker's `value`, the chief's first. It waits until all have called it."""
        if self.workers == 1:
            return [value]
        import tensorflow as tf

        values = _gatherer(self.strategy)(tf.constant([value], tf.float64)).numpy()
        return list(values[:: len(values) // self.workers].tolist())


def _resolver(strategy: Any) -> Any:
    return getattr(strategy, "cluster_resolver", None)


@functools.cache
def _gatherer(strategy: Any) -> Any:
    import tensorflow as tf

    def replica(value: tf.Tensor) -> tf.Tensor:
        return tf.distribute.get_replica_context().all_gather(tf.identity(value), axis=0)

    def run(value: tf.Tensor) -> tf.Tensor:
        return strategy.experimental_local_results(strategy.run(replica, (value,)))[0]

    return tf.function(run, autograph=False)


@functools.cache
def _strategy(request: str) -> Any:
    import tensorflow as tf

    kind, _, listed = request.partition(":")
    if kind == "multi-worker":
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except RuntimeError as error:
            raise InputError(
                f"Cannot start the workers: {error} Choose the strategy before any other "
                "TensorFlow work."
            ) from error
    devices = _listed_devices(listed) if listed else _all_devices(kind)
    if kind == "one-device":
        if len(devices) > 1:
            raise InputError(f"one-device takes one device, not {listed}. Use mirrored.")
        return tf.distribute.OneDeviceStrategy(devices[0]) if devices else None
    if len(devices) < 2 and not listed:
        if kind == "mirrored":
            log.warning("There is only one device, so nothing is mirrored.")
        return None
    # The default, collective reduction fails once two models in a process differ in shape.
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())


def _all_devices(kind: str) -> list[str]:
    import tensorflow as tf

    gpus = [] if kind == "one-device" else tf.config.list_logical_devices("GPU")
    cpus = tf.config.list_logical_devices("CPU") if kind == "mirrored" else []
    return [device.name for device in gpus or cpus]


def _listed_devices(listed: str) -> list[str]:
    """Several CPUs are logical ones, made here if TensorFlow has not yet started."""
    import tensorflow as tf

    names = [name.strip().upper().lstrip("/").removeprefix("DEVICE:") for name in listed.split(",")]
    if (cpus := sum(name.startswith("CPU") for name in names)) > 1:
        with contextlib.suppress(RuntimeError):
            parts = [tf.config.LogicalDeviceConfiguration()] * cpus
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0], parts
            )
    known = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices()]
    names = [name if ":" in name else f"{name}:0" for name in names]
    for name in names:
        if name not in known or names.count(name) > 1:
            hint = " For a GPU, install the extra: pip install '.[gpu]'." * name.startswith("GPU")
            raise InputError(
                f"There is no device {name}, or it is named twice. TensorFlow sees: "
                f"{', '.join(known)}.{hint}"
            )
    return names
