"""SetFit and full fine-tuning in PyTorch. It runs in the peers' environment."""

import contextlib
import json
import sys
import tempfile
import time
import timeit

import numpy as np
import torch
import transformers

BATCH = 16
EPOCHS = 4  # Of full fine-tuning.


@contextlib.contextmanager
def mixed_precision(module, enabled):
    """Its forward pass runs in bfloat16, as cnntrans's does on a CPU that has it."""
    module.forward = torch.autocast("cpu", enabled=enabled)(module.forward)
    yield
    del module.forward


def setfit(job, texts, labels):
    """One epoch over 20 pairs of each kind for each row, as in its paper."""
    import setfit
    from datasets import Dataset

    model = setfit.SetFitModel.from_pretrained(job["backbone"])
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        settings = setfit.TrainingArguments(
            folder, BATCH, num_iterations=20, save_strategy="no", report_to="none"
        )
        rows = Dataset.from_dict({"text": texts, "label": labels})
        with mixed_precision(model.model_body[0].auto_model, job["bfloat16"]):
            setfit.Trainer(model, settings, train_dataset=rows).train()
    seconds = time.perf_counter() - started
    return lambda rows: np.asarray(model.predict(rows)), seconds


def fine_tuning(job, texts, labels):
    """AdamW with a warm-up and a linear decay, on batches of like length."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["backbone"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        job["backbone"], num_labels=max(labels) + 1
    )

    def batches(rows):
        lengths = [len(ids) for ids in tokenizer(rows, truncation=True)["input_ids"]]
        order = np.argsort(lengths * np.random.uniform(0.85, 1.15, len(rows)))
        for start in np.random.permutation(range(0, len(rows), BATCH)):
            places = order[start : start + BATCH]
            chosen = [rows[place] for place in places]
            yield places, tokenizer(chosen, padding=True, truncation=True, return_tensors="pt")

    started = time.perf_counter()
    steps = EPOCHS * -(-len(texts) // BATCH)
    # The new layer gets a higher rate, without which many classes are not learned in so few steps.
    groups = [
        {"params": model.base_model.parameters(), "lr": 5e-5 * 768 / model.config.hidden_size},
        {"params": model.classifier.parameters(), "lr": 5e-3},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    with mixed_precision(model, job["bfloat16"]):
        for _ in range(EPOCHS):
            for places, batch in batches(texts):
                model(**batch, labels=torch.tensor(labels)[places]).loss.backward()
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
    seconds = time.perf_counter() - started
    model.eval()

    @torch.inference_mode()
    def predict(rows):
        predicted = np.zeros(len(rows), int)
        for start in range(0, len(rows), BATCH):
            chosen = rows[start : start + BATCH]
            batch = tokenizer(chosen, padding=True, truncation=True, return_tensors="pt")
            predicted[start : start + BATCH] = model(**batch).logits.argmax(dim=1).numpy()
        return predicted

    return predict, seconds


if __name__ == "__main__":
    job = json.load(sys.stdin)
    transformers.set_seed(0)
    classes, numbers = np.unique(job["train"][1], return_inverse=True)
    method = {"setfit": setfit, "fine-tuning": fine_tuning}[job["method"]]
    with contextlib.redirect_stdout(sys.stderr):
        predict, seconds = method(job, job["train"][0], numbers.tolist())
        labels = classes[predict(job["test"])].tolist()
        times = [timeit.timeit(lambda t=text: predict([t]), number=1) for text in job["test"][:100]]
    json.dump([labels, seconds, 1000 * np.median(times)], sys.stdout)
