"""Fine-tuning by transformers' `Trainer` with dynamic padding, with the network and the recipe of `ical train`.

A third argument gives the epochs, and a fourth is float32 or bfloat16.
"""

import sys
import tempfile

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer, DataCollatorWithPadding, Trainer, TrainingArguments

from benchmarks.peers.task import ENCODER, print_accuracy, read_rows


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(ENCODER, local_files_only=True, add_pooling_layer=False)
        self.head = nn.Linear(self.encoder.config.hidden_size, classes)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        states = self.encoder(input_ids, attention_mask).last_hidden_state * attention_mask[..., None]
        logits = self.head(10 * F.normalize(states.sum(dim=1), dim=1))
        return F.cross_entropy(logits, labels), logits


def main() -> None:
    train, test = read_rows()
    classes = sorted(set(train[1]))
    tokenizer = AutoTokenizer.from_pretrained(ENCODER, local_files_only=True)

    def examples(texts: list[str], labels: list[str]) -> list[dict]:
        ids = tokenizer(texts, truncation=True, max_length=256)["input_ids"]
        return [{"input_ids": each, "label": classes.index(label)} for each, label in zip(ids, labels, strict=True)]

    torch.manual_seed(0)
    model = Classifier(len(classes))
    groups = [{"params": model.encoder.parameters(), "lr": 6e-5}, {"params": model.head.parameters(), "lr": 3e-3}]
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            scratch,
            num_train_epochs=int(sys.argv[3]),
            per_device_train_batch_size=32,
            per_device_eval_batch_size=32,
            lr_scheduler_type="cosine",
            warmup_steps=0.25,
            bf16=sys.argv[4] == "bfloat16",
            use_cpu=not torch.cuda.is_available(),
            max_grad_norm=0,
            save_strategy="no",
            report_to="none",
        )
        optimizers = (torch.optim.AdamW(groups, weight_decay=0.01, fused=True), None)
        trainer = Trainer(model, arguments, DataCollatorWithPadding(tokenizer), examples(*train), optimizers=optimizers)
        trainer.train()
        logits = trainer.predict(examples(*test)).predictions
    print_accuracy([classes[number] for number in logits.argmax(axis=1)], test[1])


if __name__ == "__main__":
    main()
