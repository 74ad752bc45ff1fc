"""SetFit on the default's encoder. Its own default, an epoch over all pairs of rows, would take a CPU weeks."""

import tempfile

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from benchmarks.peers.task import ENCODER, print_accuracy, read_rows

STEPS = 300  # of 16 pairs

if __name__ == "__main__":
    (texts, labels), (test_texts, test_labels) = read_rows()
    model = SetFitModel.from_pretrained(ENCODER, local_files_only=True, head_params={"C": 20, "max_iter": 1000})
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(scratch, max_steps=STEPS, num_iterations=1, report_to="none", save_strategy="no")
        Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
    print_accuracy(model.predict(test_texts), test_labels)
