"""The default's encoder on length-sorted batches, and a logistic regression."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer

from benchmarks.peers.task import ENCODER, print_accuracy, read_rows

BATCH = 64


@torch.inference_mode()
def embed(texts: list[str]) -> np.ndarray:
    tokenizer = AutoTokenizer.from_pretrained(ENCODER, local_files_only=True)
    encoder = AutoModel.from_pretrained(ENCODER, local_files_only=True).eval()
    ids = tokenizer(texts, truncation=True, max_length=256)["input_ids"]
    order = np.argsort([len(each) for each in ids])
    embeddings = np.empty((len(texts), encoder.config.hidden_size), np.float32)
    for start in range(0, len(texts), BATCH):
        rows = order[start : start + BATCH]
        batch = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
        states = encoder(**batch).last_hidden_state * batch["attention_mask"][..., None]
        embeddings[rows] = F.normalize(states.sum(dim=1), dim=1).numpy()
    return embeddings


if __name__ == "__main__":
    (texts, labels), (test_texts, test_labels) = read_rows()
    features, test_features = np.split(embed(texts + test_texts), [len(texts)])
    model = LogisticRegression(C=20, max_iter=1000).fit(features, labels)
    print_accuracy(model.predict(test_features), test_labels)
