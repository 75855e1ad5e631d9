"""Where work runs: on one device, on several, or on several machines."""

import contextlib
import functools
import glob
import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import cnntrans_tf as ct
from cnntrans_tf.errors import InputError, unknown_name
from cnntrans_tf.runtime.startup import import_tensorflow

if TYPE_CHECKING:
    import tensorflow as tf

STRATEGIES = ("auto", "one-device", "mirrored", "multi-worker")
Strategy: TypeAlias = "str | tf.distribute.Strategy"
_LOST_WORKER = ("UnavailableError", "AbortedError", "CancelledError", "DeadlineExceededError")


class Placement:
    """A strategy's name or a `tf.distribute.Strategy`. TensorFlow loads when it is first used.

    A name may list its devices, as in `one-device:GPU:1` or `mirrored:GPU:0,GPU:2`.

    Attributes:
        addresses: The workers', with the chief's first.
        index: This process's place among them.
    """

    def __init__(self, request: Strategy = "auto") -> None:
        # Or the first process would take all of each GPU's memory.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        self.request = request
        self.addresses = [""]
        self.index = 0
        if isinstance(request, str):
            kind, _, listed = request.partition(":")
            if kind not in STRATEGIES or (listed and kind in ("auto", "multi-worker")):
                raise unknown_name("strategy", request, STRATEGIES)
            if kind == "multi-worker":
                self.addresses, self.index = _read_tf_config()
        elif not hasattr(request, "num_replicas_in_sync"):
            raise InputError(
                f"Give a strategy's name or a tf.distribute.Strategy, not {request!r}."
            )
        elif resolver := request.cluster_resolver:
            jobs = resolver.cluster_spec().as_dict()  # Slurm's knows its task only after this.
            if jobs and resolver.task_type:
                self.addresses, self.index = _workers(jobs, resolver.task_type, resolver.task_id)

    @property
    def is_chief(self) -> bool:
        """Whether this process writes the results."""
        return self.index == 0

    @property
    def workers(self) -> int:
        return len(self.addresses)

    def start(self) -> "tf.distribute.Strategy | None":
        """Loads TensorFlow and gives the strategy, or None where the default device will do.

        Call it after the checks and before any op, since the devices are fixed from then on.
        """
        is_chosen = not isinstance(self.request, str) or ":" in self.request
        strategy = self.strategy
        ct.runtime.devices.prepare_devices(self.name, not is_chosen and has_nvidia_gpu())
        return strategy

    @property
    def is_plain_cpu(self) -> bool:
        """Whether there is just the CPU, with no strategy. Without a GPU, no TensorFlow loads."""
        if self.request not in ("auto", "one-device"):
            return False
        return not (has_nvidia_gpu() and self._count_gpus())

    @property
    def strategy(self) -> "tf.distribute.Strategy | None":
        import_tensorflow()
        if isinstance(self.request, str):
            return ct.runtime.devices.make_strategy(self.request)
        return None if ct.runtime.devices.is_default(self.request) else self.request

    @property
    def devices(self) -> tuple[str, ...]:
        """This process's own."""
        if self.is_plain_cpu or self.strategy is None:
            return ("",)
        return tuple(self.strategy.extended.worker_devices)

    @property
    def name(self) -> str:
        """The devices as a user names them, such as `GPU:0, GPU:1`."""
        if self.devices == ("",):
            return "GPU:0" if self.on_gpu else "CPU:0"
        return ", ".join(device.rpartition("device:")[2] for device in self.devices)

    @property
    def on_gpu(self) -> bool:
        if self.devices == ("",):
            return not self.is_plain_cpu and self._count_gpus() > 0
        return any("GPU" in device for device in self.devices)

    def _count_gpus(self) -> int:
        import_tensorflow()
        return ct.runtime.devices.count_gpus()

    def gather(self, value: float) -> list[float]:
        """Every worker's `value`, the chief's first. It waits until all have called it."""
        if self.workers == 1:
            return [value]
        strategy = self.start()
        values = ct.runtime.devices.all_gather(strategy, value)
        return values[:: len(values) // self.workers]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """A job that every worker does. It names a lost one plainly, and all leave at once."""
        is_done = False
        try:
            yield
            self.gather(0)  # TensorFlow would take a worker that left early for a dead one.
            is_done = True
            # A worker can exit before its last reply is sent, so that reply must not matter.
            self.gather(0)
        except Exception as error:
            if self.workers == 1 or type(error).__name__ not in _LOST_WORKER:
                raise
            if not is_done:
                raise ConnectionError(
                    "Another worker has stopped or cannot be reached. See its log, and start the "
                    "command again on every machine to resume."
                ) from error


@functools.cache
def has_nvidia_gpu() -> bool:
    """One that is not hidden. Under WSL, only the driver's own tool knows."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if glob.glob("/dev/nvidia[0-9]*"):
        return True
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=5)
        return b"GPU 0" in listing.stdout
    return False


def _workers(jobs: Mapping[str, Sequence[str]], kind: str, index: int) -> tuple[list[str], int]:
    """Every worker's address, the chief's first, and the place among them of one task."""
    if kind not in ("chief", "worker") or index < 0:
        raise InputError(f"The task {kind} {index} does not train. Make each a chief or a worker.")
    addresses = [*jobs.get("chief", []), *jobs.get("worker", [])]
    return addresses, addresses.index(jobs[kind][index])


def _read_tf_config() -> tuple[list[str], int]:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        return _workers(config["cluster"], config["task"]["type"], config["task"]["index"])
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"The strategy multi-worker needs a sound TF_CONFIG ({error!r}), such as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error
