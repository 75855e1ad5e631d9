"""The chief of a parallel search: KerasTuner's oracle service, and the local workers."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent import futures

import grpc
from google.protobuf.message import Message
from keras_tuner.src import protos
from keras_tuner.src.distribute.oracle_chief import OracleServicer
from keras_tuner.src.engine.trial import Trial

from cnntrans_tf.catalogue import find_head
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.devices import count_gpus
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.threads import usable_cores
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.keras_tuner.trial_runner import Outcome
from cnntrans_tf.search.keras_tuner.worker import HEARTBEAT_SECONDS, SILENCE_SECONDS
from cnntrans_tf.search.schedule import Schedule

LOOPBACK = "127.0.0.1:0"
_RESTARTS = 3  # For each local worker.
_GRACE_SECONDS = 120  # For a trial to end in, past the budget.


def run_in_parallel(
    schedule: Schedule, assignment: Assignment, workers: int, address: str = LOOPBACK
) -> None:
    """Serves trials until the schedule is over, and stops every process that it started."""
    _head_modules(assignment)
    service = _Service(schedule, assignment.identity)
    server = grpc.server(futures.ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
    protos.get_service_grpc().add_OracleServicer_to_server(service, server)
    try:
        address = f"{address.rpartition(':')[0]}:{server.add_insecure_port(address)}"
    except RuntimeError as error:
        raise InputError(f"The chief cannot listen on {address}. Choose a free port.") from error
    server.start()
    log.info("Starting %d worker(s). The chief listens on %s.", workers, address)
    local: list[_Local] = []
    try:
        local.extend(_Local(assignment, address, number, workers) for number in range(workers))
        while not schedule.is_over and schedule.clock.left > -_GRACE_SECONDS:
            time.sleep(0.1)
            if service.error:
                raise service.error
            for worker in local:
                if worker.process.poll() is not None:
                    service.lose(worker.name)
                    worker.restart()
            for name, heard in list(service.heard.items()):
                if time.monotonic() - heard > SILENCE_SECONDS:
                    service.lose(name)
    finally:
        for worker in local:
            worker.stop()
        with schedule.lock:
            service.closed = True
            for name in list(schedule.oracle.ongoing_trials):
                schedule.lose(name, by_hand=True)
        if service.heard.keys() - {worker.name for worker in local}:
            time.sleep(2 * HEARTBEAT_SECONDS)  # Workers on other machines learn of the end.
        server.stop(0).wait()


def _head_modules(assignment: Assignment) -> list[str]:
    """Those that a worker must import, to have the user's heads."""
    modules = {head: find_head(head).module for head in assignment.space.heads}
    for head in (head for head, module in modules.items() if module == "__main__"):
        raise InputError(
            f"A worker cannot import the head {head!r}, which the running script defines. Move it "
            "to a module, or use one worker."
        )
    return list(filter(None, modules.values()))


class _Local:
    """A worker process with its share of the cores, and one GPU if there are any."""

    def __init__(self, assignment: Assignment, address: str, number: int, count: int) -> None:
        self._message, self._number, self._starts = (assignment, address), number, 0
        threads = str(max(1, usable_cores() // count))
        self._environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        self._environment |= dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], threads)
        if gpus := count_gpus():
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
            names = visible if len(visible) >= gpus and visible[0] else list(map(str, range(gpus)))
            self._environment["CUDA_VISIBLE_DEVICES"] = names[number % gpus]
        self._start()

    def _start(self) -> None:
        self.name, self._starts = f"local-{self._number}-{self._starts}", self._starts + 1
        # In a session of its own, so that Ctrl-C reaches the chief alone.
        self.process = subprocess.Popen(
            [sys.executable, "-m", "cnntrans_tf.search.worker_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )
        assert self.process.stdin is not None
        self.process.stdin.write(pickle.dumps(_head_modules(self._message[0])))
        self.process.stdin.write(pickle.dumps((*self._message, self.name)))
        self.process.stdin.flush()

    def restart(self) -> None:
        self.stop()
        if self._starts > _RESTARTS:
            raise InputError(
                f"A worker died {self._starts} times, last with status {self.process.returncode}. "
                "If memory ran out, use fewer --workers. The same command resumes the search."
            )
        self._start()

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()


class _Service(OracleServicer):
    """What KerasTuner's messages have no field for goes in their metadata."""

    def __init__(self, schedule: Schedule, identity: str) -> None:
        super().__init__(schedule.oracle)
        self.schedule = schedule
        self.identity = identity
        self.heard: dict[str, float] = {}
        self.closed = False
        self.error: Exception | None = None

    def lose(self, worker: str) -> None:
        self.heard.pop(worker, None)
        if trial := self.schedule.lose(worker):
            fate = "will be run again" if trial.status == "RUNNING" else "has failed"
            log.warning("The worker %s died. Its trial %s %s.", worker, trial.trial_id, fate)

    def GetSpace(self, request: Message, context: grpc.ServicerContext) -> Message:
        """The heartbeat."""
        self._note(context)
        return protos.get_service().GetSpaceResponse()

    def CreateTrial(self, request: Message, context: grpc.ServicerContext) -> Message:
        trial = self._guarded(self.schedule.begin, self._note(context)["worker"])
        context.set_trailing_metadata([("seconds", str(self.schedule.left))])
        idle = Trial(self.oracle.get_space(), status="IDLE")
        with contextlib.redirect_stdout(None):  # KerasTuner prints each condition that it packs.
            return protos.get_service().CreateTrialResponse(trial=(trial or idle).to_proto())

    def EndTrial(self, request: Message, context: grpc.ServicerContext) -> Message:
        note = self._note(context)
        self._guarded(self.schedule.end, note["worker"], Outcome(**json.loads(note["outcome"])))
        return protos.get_service().EndTrialResponse()

    def UpdateTrial(self, request: Message, context: grpc.ServicerContext) -> None:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "Join with cnntrans search.")

    UpdateSpace = UpdateTrial

    def _note(self, context: grpc.ServicerContext) -> dict[str, str]:
        note = dict(context.invocation_metadata())
        if note.get("identity") != self.identity:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "It is another search.")
        if self.closed:
            context.abort(grpc.StatusCode.OUT_OF_RANGE, "The search is over.")
        self.heard[note["worker"]] = time.monotonic()
        return note

    def _guarded(self, call: Callable[..., Trial | None], *arguments: object) -> Trial | None:
        """An error here, such as a full disk, must end the search and not just the request."""
        try:
            return call(*arguments)
        except Exception as error:
            self.error = error
            return None
