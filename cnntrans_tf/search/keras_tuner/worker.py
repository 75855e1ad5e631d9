"""A worker of a parallel search: it asks the chief for trials, and runs them."""

import dataclasses
import gc
import json
import threading
import time
from collections.abc import Callable
from typing import Any

import grpc
from keras_tuner.src import protos

from cnntrans_tf.errors import InputError
from cnntrans_tf.search.assignment import Assignment
from cnntrans_tf.search.keras_tuner.durable_oracles import Trial
from cnntrans_tf.search.keras_tuner.trial_runner import TrialRunner

HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 60.0  # After this long, either side takes the other for dead.


def work(
    identity: str,
    assign: Callable[[], Assignment],
    address: str,
    name: str,
    has_ended: Callable[[], bool] = bool,
) -> None:
    """Returns when the search is over. It waits for a chief that has not yet started.

    `assign` is called once the chief answers. `has_ended` says that it never will.
    """
    messages = protos.get_service()
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000)]
    stub = protos.get_service_grpc().OracleStub(grpc.insecure_channel(address, options))
    note = [("worker", name), ("identity", identity)]
    over: list[Any] = []  # Why the search is over, once it is.

    def call(
        method: grpc.UnaryUnaryMultiCallable,
        request: object,
        *more: tuple[str, str],
        timeout: float = SILENCE_SECONDS,
    ) -> tuple[Any, grpc.Call]:
        return method.with_call(request, timeout, [*note, *more], wait_for_ready=True)

    def beat() -> None:
        try:
            while not over:
                call(stub.GetSpace, messages.GetSpaceRequest())
                time.sleep(HEARTBEAT_SECONDS)
        except grpc.RpcError as error:
            over.append(error)

    def answers() -> bool:
        try:
            call(stub.GetSpace, messages.GetSpaceRequest(), timeout=HEARTBEAT_SECONDS)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                raise
            return False
        return True

    try:
        while not answers():
            if has_ended():
                return
        threading.Thread(target=beat, daemon=True).start()
        assignment = assign()
        runner = TrialRunner(assignment, assignment.extract())  # The chief has filled the cache.
        gc.freeze()
        while not over:
            answer, details = call(stub.CreateTrial, messages.CreateTrialRequest(tuner_id=name))
            if (trial := Trial.from_proto(answer.trial)).status != "RUNNING":
                time.sleep(0.2)
                continue
            outcome = runner.run_trial(trial, float(dict(details.trailing_metadata())["seconds"]))
            if not over:
                result = ("outcome", json.dumps(dataclasses.asdict(outcome), default=float))
                call(stub.EndTrial, messages.EndTrialRequest(trial=answer.trial), result)
    except grpc.RpcError as error:
        over.append(error)
    finally:
        over.append(None)
        gc.unfreeze()
    if over[0].code() == grpc.StatusCode.FAILED_PRECONDITION:
        raise InputError(
            f"The chief at {address} runs another search. Give every machine the same command."
        )
    if over[0].code() != grpc.StatusCode.OUT_OF_RANGE:
        raise InputError(f"The chief at {address} no longer answers. Start the search again.")
