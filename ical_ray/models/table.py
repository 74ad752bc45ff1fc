"""`model.name` → the backbone. A factory's keyword-only parameters are its `model.args`."""

from collections.abc import Callable

from ical_ray.models.classifier import Backbone
from ical_ray.models.dcnn import DCNN
from ical_ray.models.lstm import LSTM, BiLSTM
from ical_ray.models.small_cnn import SmallCNN
from ical_ray.models.text_cnn import StaticTextCNN, TextCNN

# A text backbone's first argument is `Words`, an image backbone's `Pixels`.
BACKBONES: dict[str, dict[str, Callable[..., Backbone]]] = {
    "text": {"cnn-rand": TextCNN, "cnn-static": StaticTextCNN, "dcnn": DCNN, "lstm": LSTM, "bilstm": BiLSTM},
    "image": {"small-cnn": SmallCNN},
}
