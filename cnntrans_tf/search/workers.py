"""Running trials in other processes, here or on other machines.

Each has a connection to the chief, which closes when either of them dies. KerasTuner's own
service would wait for a dead worker for ever, and lets anyone who can reach it in.
"""

import contextlib
import dataclasses
import gc
import multiprocessing
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Client, Connection, answer_challenge, deliver_challenge
from pathlib import Path

import msgspec

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue.registry import find_head, import_heads
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.cpu import usable_cores
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.runtime.startup import import_tensorflow
from cnntrans_tf.search.rows import SearchRows
from cnntrans_tf.search.schedule import Schedule
from cnntrans_tf.search.space import Space
from cnntrans_tf.search.trial import Trial, TrialResult
from cnntrans_tf.storage.atomic import atomic_file, to_json

_RESTARTS = 3  # For each local worker.
_GRACE_SECONDS = 120  # For a trial to end in, past the budget.
_POLL_SECONDS = 0.1
_LOST = (EOFError, ConnectionError, TimeoutError)


@dataclasses.dataclass(frozen=True)
class WorkerContext:
    """All that a process needs in order to run a search's trials."""

    folder: Path
    rows: SearchRows
    space: Space
    backbone: Backbone
    runtime: Runtime
    max_latency: float | None

    @property
    def store(self) -> FeatureStore:
        return FeatureStore(self.backbone, self.runtime)


class Ticket(msgspec.Struct, frozen=True):
    """A chief leaves this in the search's folder, with a `key` for as long as it takes workers.

    `finished` is the command that it saw through, and `run` tells one ticket from another.
    """

    key: str | None = None
    finished: str | None = None
    run: str = msgspec.field(default_factory=secrets.token_hex)


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The machines of one search, which share its `folder`.

    Attributes:
        address: The chief's. It is empty if there are no other machines.
        identity: Tells this search from any other, and `command` one run of it from another.
    """

    address: str
    folder: Path
    identity: str
    command: str

    @property
    def endpoint(self) -> tuple[str, int]:
        host, _, port = self.address.rpartition(":")
        return host, int(port)

    def read(self) -> Ticket:
        path = self.folder / "chief.json"
        return (
            msgspec.json.decode(path.read_bytes(), type=Ticket) if path.exists() else Ticket(run="")
        )

    def post(self, ticket: Ticket) -> None:
        if self.address and (self.folder / "search.json").exists():
            with atomic_file(self.folder / "chief.json") as draft:
                draft.touch(0o600)
                draft.write_bytes(msgspec.json.encode(ticket))

    @contextlib.contextmanager
    def led(self) -> Iterator[None]:
        """However the chief ends, short of a kill, the others learn not to wait for it."""
        finished = None
        try:
            yield
            finished = self.command
        finally:
            with contextlib.suppress(OSError):
                self.post(Ticket(finished=finished))

    def join(self, context: Callable[[], WorkerContext], restart: bool) -> None:
        """Runs the chief's trials until it has no more. It waits for one that has not started."""
        first = self.read()
        while True:
            ticket = self.read()
            if ticket.key:
                with contextlib.suppress(OSError, EOFError, multiprocessing.AuthenticationError):
                    connection = Client(self.endpoint, authkey=ticket.key.encode())
                    break
            elif ticket != first or (ticket.finished == self.command and not restart):
                return
            time.sleep(5 * _POLL_SECONDS)
        with connection, contextlib.suppress(*_LOST):
            if connection.recv_bytes().decode() != self.identity:
                raise InputError(
                    f"The chief at {self.address} runs another search. Give every machine the "
                    "same command."
                )
            _work(connection, context())
        if self.read() == ticket:
            raise InputError(
                f"The chief at {self.address} no longer answers. Start the search again."
            )


@dataclasses.dataclass
class Chief:
    """Gives each worker a thread, which hands it one trial after another."""

    schedule: Schedule
    context: WorkerContext
    cluster: Cluster
    _errors: list[Exception] = dataclasses.field(default_factory=list)
    _processes: list[subprocess.Popen[bytes]] = dataclasses.field(default_factory=list)

    def run(self, workers: int) -> None:
        """Until the schedule is over. It stops every process that it has started."""
        modules = _head_modules(self.context.space)
        log.info("Starting %d worker(s).", workers)
        with self._listening():
            try:
                for number in range(workers):
                    self._in_thread(
                        self._keep_local, number, _environment(number, workers), modules
                    )
                while not self.schedule.is_over and self.schedule.clock.left > -_GRACE_SECONDS:
                    time.sleep(_POLL_SECONDS)
                    if self._errors:
                        raise self._errors[0]
            finally:
                self.schedule.close()
                for process in self._processes:
                    process.kill()
                    process.communicate()

    def _in_thread(self, work: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except Exception as error:  # Such as a full disk, which must end the whole search.
                self._errors.append(error)

        threading.Thread(target=guarded, daemon=True).start()

    def _serve(self, name: str, connection: Connection) -> None:
        """Returns when the schedule is closed, or the worker has died."""
        try:
            connection.recv_bytes()  # It is ready.
            while not self.schedule.is_closed:
                trial = self.schedule.begin(name)
                if trial is None:
                    time.sleep(_POLL_SECONDS)
                    continue
                connection.send_bytes(to_json([trial, self.schedule.left]).encode())
                result = msgspec.json.decode(connection.recv_bytes(), type=TrialResult)
                self.schedule.end(name, result)
        except _LOST:
            self.schedule.lose(name)

    def _keep_local(self, number: int, environment: dict[str, str], modules: list[str]) -> None:
        for start in range(1 + _RESTARTS):
            ours, theirs = multiprocessing.Pipe()
            # In a session of its own, so that Ctrl-C reaches the chief alone.
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno()), *modules],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self._processes.append(process)
            theirs.close()
            with ours, contextlib.suppress(*_LOST):
                ours.send(self.context)
                self._serve(f"local-{number}-{start}", ours)
            if self.schedule.is_closed:
                return
        raise InputError(
            f"A worker died {1 + _RESTARTS} times, last with status {process.wait()}. If memory "
            f"ran out, use fewer {option('workers')}. The same command resumes the search."
        )

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        if not self.cluster.address:
            yield
            return
        try:
            server = socket.create_server(self.cluster.endpoint)
        except OSError as error:
            raise InputError(
                f"The chief cannot listen on {self.cluster.address}. Choose a free port."
            ) from error
        key = secrets.token_hex()
        self.cluster.post(Ticket(key))
        self._in_thread(self._accept, server, key.encode())
        try:
            yield
        finally:
            self.cluster.post(Ticket())

    def _accept(self, server: socket.socket, key: bytes) -> None:
        server.settimeout(_POLL_SECONDS)
        with server:
            while not self.schedule.is_closed:
                with contextlib.suppress(TimeoutError):
                    client, (host, port) = server.accept()
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                    self._in_thread(self._admit, f"{host}:{port}", Connection(client.detach()), key)

    def _admit(self, name: str, connection: Connection, key: bytes) -> None:
        with connection:
            try:
                deliver_challenge(connection, key)
                answer_challenge(connection, key)
                connection.send_bytes(self.cluster.identity.encode())
            except (OSError, EOFError, AssertionError, multiprocessing.AuthenticationError):
                return  # It is no worker of ours.
            self._serve(name, connection)
            while self.schedule.is_closed and self.cluster.read().key == key.decode():
                time.sleep(_POLL_SECONDS)  # Or the worker would take the end for the chief's death.


def _work(connection: Connection, context: WorkerContext) -> None:
    """Ends with the connection."""
    context.runtime.placement.start()
    features = context.rows.extract(context.store)  # The chief has filled the cache.
    runner = ct.search.trial_runner.TrialRunner(context, features)
    connection.send_bytes(b"ready")
    gc.freeze()  # Garbage is collected for each new model, which is slow over all of TensorFlow.
    try:
        while True:
            trial, seconds = msgspec.json.decode(connection.recv_bytes(), type=tuple[Trial, float])
            connection.send_bytes(to_json(runner.run(trial, seconds)).encode())
    finally:
        gc.unfreeze()


def _head_modules(space: Space) -> list[str]:
    """Those that a worker must import, to have the user's heads."""
    modules = {head: find_head(head).module for head in space.heads}
    for head, module in modules.items():
        if module == "__main__":
            raise InputError(
                f"A worker cannot import the head {head!r}, which the running script defines. Move "
                "it to a module, or use one worker."
            )
    return list(filter(None, modules.values()))


def _environment(number: int, count: int) -> dict[str, str]:
    """A local worker has its share of the cores, and one GPU if there are any."""
    threads = str(max(1, usable_cores() // count))
    environment = {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    environment |= dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], threads)
    if gpus := ct.runtime.devices.count_gpus():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        names = visible if len(visible) >= gpus and visible[0] else list(map(str, range(gpus)))
        environment["CUDA_VISIBLE_DEVICES"] = names[number % gpus]
    return environment


def _be_local_worker(descriptor: str, *modules: str) -> None:
    def exit_with_the_chief() -> None:
        os.read(0, 1)  # Its pipe closes however it ends.
        os._exit(0)

    threading.Thread(target=exit_with_the_chief, daemon=True).start()
    log.setLevel("ERROR")  # The chief has given every warning about the rows.
    import_tensorflow()
    for module in modules:  # Before the context, which names the user's heads.
        import_heads(module)
    connection = Connection(int(descriptor))
    with contextlib.suppress(*_LOST):
        _work(connection, connection.recv())  # This pickle is from the parent process.


if __name__ == "__main__":
    _be_local_worker(*sys.argv[1:])
