"""model2vec's static vectors, distilled from the default's encoder, and its own classifier on them."""

from model2vec.distill import distill_from_model
from model2vec.train import StaticModelForClassification
from transformers import AutoModel, AutoTokenizer

from benchmarks.peers.task import ENCODER, print_accuracy, read_rows

if __name__ == "__main__":
    (texts, labels), (test_texts, test_labels) = read_rows()
    encoder = AutoModel.from_pretrained(ENCODER, local_files_only=True)
    vectors = distill_from_model(encoder, AutoTokenizer.from_pretrained(ENCODER, local_files_only=True))
    model = StaticModelForClassification.from_static_model(model=vectors).fit(texts, labels)
    print_accuracy(model.predict(test_texts), test_labels)
