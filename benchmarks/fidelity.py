"""Token ids and [CLS] vectors against Transformers, on texts from every data set."""

import tempfile

import corpora
import harness
import numpy as np
import tensorflow as tf
from speed import lowest_cosine

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.data.reading import read_texts
from cnntrans_tf.export.graph_tokenizer.tokenizer import GraphTokenizer
from cnntrans_tf.runtime.settings import PRECISIONS

PEER_IDS = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
encoded = [tokenizer(*texts, truncation=True, max_length=n) for texts, n in json.load(sys.stdin)]
json.dump([part["input_ids"] for part in encoded], sys.stdout)
"""
PEER_VECTORS = """
import json, sys, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModel.from_pretrained(sys.argv[1], dtype=torch.float32)
stacks = []
for text in json.load(sys.stdin):
    tokens = tokenizer(text, truncation=True, max_length=512, return_tensors="pt")
    layers = model(**tokens, output_hidden_states=True).hidden_states[1:]
    stacks.append([layer[0, 0].tolist() for layer in layers])
json.dump(stacks, sys.stdout)
"""


def main() -> None:
    parser = harness.parser(__doc__, harness.BERT)
    parser.add_argument("--peer-python", required=True, help="has torch and transformers")
    parser.add_argument("--rows", type=int, default=1000, help="of each set, for the token ids")
    parser.add_argument("--texts", help="a file of more texts, such as some in other scripts")
    parser.add_argument("--words", type=int, help="kept of each text, for the vectors")
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS)
    arguments = parser.parse_args()
    folder = find_checkpoint(arguments.backbone).folder
    names = sorted(path.parent.name for path in arguments.data.glob("*/train.tsv.gz"))
    sets = [corpora.whole(arguments.data, name, arguments.rows) for name in names]
    if arguments.texts:
        sets.append(read_texts(arguments.texts))

    jobs = [([s.texts, s.pairs] if s.pairs else [s.texts], n) for s in sets for n in (512, 32)]
    expected = harness.ask_peer([arguments.peer_python, "-c", PEER_IDS, folder], jobs)
    different = 0
    vocabulary = find_checkpoint(folder).vocabulary
    tokenizers = {length: GraphTokenizer(Tokenizer(vocabulary, length)) for length in (512, 32)}
    for (columns, max_length), rows in zip(jobs, expected, strict=True):
        tokens = tokenizers[max_length](*map(tf.constant, columns))
        found = tf.RaggedTensor.from_row_lengths(tokens.ids, tokens.lengths).to_list()
        different += sum(a != b for a, b in zip(found, rows, strict=True))
    print(f"{sum(map(len, sets))} rows, each cut to 512 and to 32 tokens: {different} differ.")

    texts = [" ".join(examples.texts[0].split(" ")[: arguments.words]) for examples in sets]
    expected = harness.ask_peer([arguments.peer_python, "-c", PEER_VECTORS, folder], texts)
    with tempfile.TemporaryDirectory() as scratch:
        for precision in arguments.precisions:
            features = ct.extract(texts, backbone=folder, precision=precision, cache=scratch)
            lowest = lowest_cosine(features.to_numpy(), np.array(expected))
            print(
                f"{precision}: lowest cosine over {len(texts)} texts and all layers, {lowest:.6f}"
            )


if __name__ == "__main__":
    main()
