"""The real server, over HTTP."""

import asyncio
import base64
import json
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import json_format
from prometheus_client.parser import text_string_to_metric_families
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2

import cnntrans_tf as ct
from cnntrans_tf.data import Examples
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.serving import batching
from cnntrans_tf.serving.current_model import CurrentModel

import tiny_bert
from helpers import NODE, Server, needs, node, serve

pytestmark = pytest.mark.slow

TEXTS = tiny_bert.rows(15, seed=3)[0]


@pytest.fixture(scope="module")
def versions(classifier, tmp_path_factory):
    return classifier.export(tmp_path_factory.mktemp("onnx") / "things", format="onnx").parent


@pytest.fixture(scope="module")
def server(versions):
    with Server(versions) as running:
        yield running


def metrics(server):
    families = text_string_to_metric_families(server.ask("/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def wait_for(server, version):
    deadline = time.monotonic() + 60
    while server.ask("/health")[1]["version"] != version:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_every_form_of_request(server, classifier):
    assert (server.host, server.predict) == ("127.0.0.1", "/v1/models/things:predict")
    labels = classifier.predict(TEXTS).tolist()
    encoded = [{"b64": base64.b64encode(text.encode()).decode()} for text in TEXTS]
    for instances in (TEXTS, [{"text": text} for text in TEXTS], encoded):
        status, body = server.ask(server.predict, {"instances": instances})
        assert (status, [row["label"] for row in body["predictions"]]) == (200, labels)
    for inputs in (TEXTS, {"text": TEXTS}):
        request = {"signature_name": "serving_default", "inputs": inputs}
        outputs = server.ask("/v1/models/things/versions/1:predict", request)[1]["outputs"]
        assert outputs["label"] == labels
        np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(TEXTS), 1e-2)


@pytest.mark.parametrize("several", [False, True])
def test_it_answers_and_describes_itself_as_the_savedmodel(several, corpus, bert, tmp_path):
    texts, labels = corpus
    labels = (
        [[label, "é"][: 1 + row % 2] for row, label in enumerate(labels)] if several else labels
    )
    pairs = list(zip(texts, texts[::-1], strict=True))
    ct.TextClassifier("ngrams", bert, min_confidence=0.8).fit(pairs, labels).save(tmp_path / "m")
    saved = ct.TextClassifier.load(tmp_path / "m").export(tmp_path / "tensorflow", top_k=2)
    columns = {"text": ["", *TEXTS], "text_pair": ["", *TEXTS[::-1]]}
    with Server(tmp_path / "m", "--name", "mine", "--top-k", 2) as server:
        ours = server.ask("/v1/models/mine:predict", {"inputs": columns})[1]["outputs"]
        status = server.ask("/v1/models/mine")[1]
        metadata = server.ask("/v1/models/mine/metadata")[1]

    theirs = serve(saved, *columns.values())
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        if value.dtype == object:
            assert ours[name] == np.vectorize(bytes.decode, [object])(value).tolist()
        else:
            np.testing.assert_allclose(ours[name], value, atol=1e-4)

    parsed = json_format.ParseDict(status, get_model_status_pb2.GetModelStatusResponse())
    assert [(each.version, each.state) for each in parsed.model_version_status] == [(1, 30)]
    signatures = get_model_metadata_pb2.SignatureDefMap()
    json_format.ParseDict(metadata["metadata"]["signature_def"], signatures)
    graph = saved_model_pb2.SavedModel.FromString((saved / "saved_model.pb").read_bytes())

    def tensors(holder):
        signature = holder.signature_def["serving_default"]
        both = {**signature.inputs, **signature.outputs}
        return {name: (each.dtype, len(each.tensor_shape.dim)) for name, each in both.items()}

    assert tensors(signatures) == tensors(graph.meta_graphs[0])


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{not json", 400, "JSON"),
        (b"[" * 100_000, 400, "JSON"),
        (b'{"instances": ["\xff"]}', 400, "JSON"),
        ({}, 400, "either instances or inputs"),
        ({"instances": ["a"], "inputs": ["a"]}, 400, "either instances or inputs"),
        ({"instances": []}, 400, "at least one"),
        ({"instances": "a"}, 400, "Expected `array"),
        ({"instances": [None]}, 400, "must be a JSON string"),
        ({"instances": [{"words": "a"}]}, 400, "takes just text"),
        ({"instances": [{"b64": "a"}]}, 400, "base 64"),
        ({"instances": ["a"], "signature_name": "other"}, 400, "serving_default"),
        ({"instances": ["a"] * 1025}, 413, "1024 rows"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request(server, body, status, cause):
    found, answer = server.ask(server.predict, body)
    assert found == status
    assert cause in answer["error"]


def test_other_refusals(server):
    request = {"instances": ["a"]}
    assert server.ask("/v1/models/other:predict", request)[0] == 404
    assert server.ask("/v1/models/things/versions/7:predict", request)[0] == 404
    assert server.ask(server.predict, request, Host="elsewhere.invalid")[0] == 400
    # The body is never sent, so the answer cannot have waited for it.
    status, answer = server.ask(server.predict, b"", **{"Content-Length": str(10**9)})
    assert (status, "4,194,304 bytes" in answer["error"]) == (413, True)
    assert metrics(server)["cnntrans_requests_total", "413"] >= 1


@pytest.mark.parametrize(("verb", "body"), [("classify", {}), ("regress", {}), ("predict", None)])
def test_another_verb_or_method_is_told_the_right_one(server, verb, body):
    status, answer = server.ask(f"/v1/models/things:{verb}", body)
    assert (status, f"POST to {server.predict}" in answer["error"]) == (400, True)


def test_a_client_that_leaves_halfway_is_no_fault_of_the_server(versions):
    with Server(versions) as server:
        connection = server.connect()
        connection.request("POST", server.predict, b'{"inst', {"Content-Length": "100"})
        connection.close()
        deadline = time.monotonic() + 60
        while not (statuses := [key[1] for key in metrics(server) if "requests_total" in key[0]]):
            assert time.monotonic() < deadline
    assert statuses == ["400"]


@pytest.mark.parametrize("last", ["config.json", "model.onnx", "seen.npy", "tokenizer.json"])
def test_a_version_is_served_once_its_last_file_has_been_copied(last, versions, tmp_path, caplog):
    folder = shutil.copytree(versions, tmp_path / "things")
    current = CurrentModel(folder, TrainedModel.load, top_k=1)
    file = shutil.copytree(folder / "1", folder / "2") / last
    whole = file.read_bytes()
    for part in (b"", whole[: len(whole) // 2]):
        caplog.clear()
        file.write_bytes(part)
        current.refresh()
        assert (current.version.number, "is damaged" in caplog.text) == (1, True)
    file.write_bytes(whole)
    current.refresh()
    assert current.version.number == 2


def test_no_failure_to_load_ends_the_watch_for_versions(versions, tmp_path):
    folder = shutil.copytree(versions, tmp_path / "things")

    def load(stored):
        if stored.path.name == "2":
            raise MemoryError
        return TrainedModel.load(stored)

    current = CurrentModel(folder, load, top_k=1)
    for new, served in [("2", 1), ("3", 3)]:
        shutil.copytree(folder / "1", folder / new)
        current.refresh()
        assert current.version.number == served


def test_under_load_through_new_versions_and_a_stop(versions, classifier, corpus, bert, tmp_path):
    folder = shutil.copytree(versions, tmp_path / "things")
    other = ct.TextClassifier("ngrams", bert).fit(corpus[0], [f"new {x}" for x in corpus[1]])
    allowed = np.transpose([classifier.predict(TEXTS), other.predict(TEXTS)]).tolist()
    is_done = threading.Event()

    def client(row):
        labels = set()
        while not is_done.is_set():
            status, body = server.ask(server.predict, {"instances": [TEXTS[row]]})
            assert status == 200
            labels.add(body["predictions"][0]["label"])
        return labels

    with Server(folder) as server, ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(client, row) for row in range(len(TEXTS))]
        try:
            other.export(folder, format="onnx")
            wait_for(server, 2)
            broken = shutil.copytree(folder / "2", tmp_path / "3")
            (broken / "model.onnx").write_bytes(b"cut")
            broken.rename(folder / "3")
            log = ""
            while "Still serving version 2" not in log:
                log += server.process.stderr.readline() or pytest.fail(log)
            for number in "32":
                (folder / number).rename(tmp_path / f"withdrawn-{number}")
            wait_for(server, 1)
        finally:
            is_done.set()
        assert [each.result() for each in clients] == list(map(set, allowed))
        counts = metrics(server)
        assert counts["cnntrans_batch_rows_count",] < counts["cnntrans_requests_total", "200"]

        # A request that is half sent when the signal comes.
        body = json.dumps({"instances": TEXTS}).encode()
        connection = server.connect()
        connection.request("POST", server.predict, body[:9], {"Content-Length": str(len(body))})
        server.ask("/health")
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.send(body[9:])
        assert len(json.load(connection.getresponse())["predictions"]) == len(TEXTS)
        connection.close()
        assert server.process.wait(60) == 0
        log += server.process.stderr.read()
        assert not any(text in log for text in TEXTS)


def test_a_full_queue_refuses_and_then_recovers(classifier, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING_ROWS", 3)
    sizes = []
    batcher = batching.Batcher(sizes.append)

    async def send(texts):
        jobs = (batcher.score(classifier.model_, Examples([text])) for text in texts)
        return await asyncio.gather(*jobs, return_exceptions=True)

    *answered, refused = asyncio.run(send(TEXTS[:4]))
    assert isinstance(refused, batching.QueueFullError)
    answered += asyncio.run(send(TEXTS[3:5]))
    probabilities = np.concatenate([each.probabilities for each in answered])
    np.testing.assert_allclose(probabilities, classifier.predict_proba(TEXTS[:5]), 1e-2)
    assert sizes == [3, 2]


def test_a_port_in_use_is_named(server, versions, cnntrans):
    error = cnntrans("serve", versions, "--port", server.port, status=2)["error"]
    assert "Give another --port" in error


def test_the_pages_in_a_browser(server, classifier, tmp_path):
    browser = needs(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    text = "the big pear é </textarea><script>alert(1)</script>"
    seen = node(NODE / "browse.js", browser, server.url, text, tmp_path)
    assert seen["answer"].startswith(classifier.predict([text])[0])
    assert text in seen["answer"]
    assert (seen["kept"], seen["scripts"]) == (text, 0)
    weightiest = max(classifier.explain([text])[0].words, key=lambda word: abs(word["weight"]))
    assert weightiest["word"] in seen["marked"]
    assert "/v1/models/{name}:predict" in [path.replace("\u200b", "") for path in seen["paths"]]
    assert all(url.startswith((server.url, "data:")) for url in seen["requests"])
