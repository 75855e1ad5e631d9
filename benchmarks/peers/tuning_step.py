"""A step of PyTorch on the top layers, for each line of token counts. It prints the seconds."""

import json
import sys
import time

import torch
import transformers

model = transformers.AutoModel.from_pretrained(sys.argv[1]).train()
layers = model.encoder.layer[-int(sys.argv[2]) :]
hidden = model.config.hidden_size
head = torch.nn.Linear(hidden, 2)
is_mpnet = model.config.model_type == "mpnet"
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
