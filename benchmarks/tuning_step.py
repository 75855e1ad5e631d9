"""A fine-tuning step beside PyTorch's, on the same layers and batch, in interleaved rounds.

Both train the top layers and a linear head in float32, with dropout and a fused Adam, from states
that the layer below has already given.
"""

import json
import subprocess
import time
from pathlib import Path

import corpora
import numpy as np
from extraction import BACKBONES, TEXTS, add_peers

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import input_names

ROWS = {"short": 32, "long": 4}
PEER = """
import json, sys, time, torch, transformers
model = transformers.AutoModel.from_pretrained(sys.argv[1]).train()
layers, hidden = model.encoder.layer[-int(sys.argv[2]) :], model.config.hidden_size
head, is_mpnet = torch.nn.Linear(hidden, 2), model.config.model_type == "mpnet"
optimizer = torch.optim.AdamW([*layers.parameters(), *head.parameters()], 1e-5, fused=True)
for line in sys.stdin:
    lengths = torch.tensor(json.loads(line))
    x = torch.randn(len(lengths), int(lengths.max()), hidden)
    started = time.perf_counter()
    bias = -1e4 * (torch.arange(x.shape[1]) >= lengths[:, None])[:, None, None].float()
    if is_mpnet:
        bias = bias + model.encoder.compute_position_bias(x)
    for layer in layers:
        x = layer(x, bias)[0] if is_mpnet else layer(x, bias)
    torch.nn.functional.cross_entropy(head(x[:, 0]), lengths % 2).backward()
    optimizer.step()
    model.zero_grad()
    print(time.perf_counter() - started, flush=True)
"""


def compare(arguments, backbone: str) -> None:
    entry, model, peer = find_head("softmax"), None, None
    recipe = entry.recipe("default", {"fine_tune": arguments.layers})
    for kind, name in TEXTS.items():
        texts = corpora.sample(corpora.split(arguments.data, name, "train"), 8 * ROWS[kind]).texts
        middle = sorted(texts, key=len)[4 * ROWS[kind] :][: ROWS[kind]]
        rows = ct.extract(middle, np.arange(len(middle)) % 2, backbone=backbone)
        if model is None:
            model = ct.training.build_head(entry, rows.spec, recipe, backbone=rows.backbone)
            ct.training.compile_head(model, recipe, steps=100)
            command = [arguments.peer_python, "-c", PEER, rows.backbone.checkpoint.folder]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            peer = subprocess.Popen([*command, str(arguments.layers)], **pipes)
        batch, times = next(iter(rows.dataset(input_names(model), len(rows)))), []
        for _ in range(1 + arguments.rounds):
            print(json.dumps(rows.lengths().tolist()), file=peer.stdin, flush=True)
            theirs, started = float(peer.stdout.readline()), time.perf_counter()
            model.train_on_batch(*batch)
            times.append((time.perf_counter() - started, theirs))
        ours, theirs = 1000 * np.transpose(times[1:])
        figures = (
            f"{np.median(ours):.0f} | {np.median(theirs):.0f} | {np.median(ours / theirs):.2f}"
        )
        print(f"| {Path(backbone).name} | {kind} | {figures} |", flush=True)
    peer.communicate()


def main() -> None:
    parser = corpora.parser(__doc__)
    add_peers(parser)
    parser.add_argument("--layers", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{corpora.hardware()}\n\n| backbone | texts | ours, ms | PyTorch, ms | ratio |")
    print("|---|---|--:|--:|--:|")
    for backbone in [arguments.backbone] if arguments.backbone else BACKBONES:
        compare(arguments, backbone)


if __name__ == "__main__":
    main()
