import pytest
import torch
from torch.nn import functional as F

from ical_ray.models.dcnn import DCNN, k_max
from ical_ray.models.reserved import UNKNOWN
from ical_ray.models.text_cnn import TextCNN
from ical_ray.models.words import Words
from tests.support import learners
from tests.support.learners import MAX_TOKENS, TEXT_BACKBONES


def padded(*words):
    return F.pad(torch.tensor([words], dtype=torch.int64), (0, MAX_TOKENS - len(words)))


@pytest.mark.parametrize("name", TEXT_BACKBONES)
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    "words", [(), (7, 8, 9), (UNKNOWN,), (UNKNOWN, UNKNOWN, 7, UNKNOWN, UNKNOWN), (9,) * MAX_TOKENS]
)
def test_a_text_scores_the_same_alone_as_in_any_batch(name, fast, words):
    model = learners.classifier(name).eval()
    model.backbone.fast = fast
    text, (others, _) = padded(*words), learners.texts(30)
    for company in others, others[:1], others[1:2], others[2:3]:
        torch.testing.assert_close(model(torch.cat([company, text]))[-1:], model(text))


def test_cnn_has_the_papers_size():
    cnn = TextCNN(Words(10))
    assert cnn.width == 450
    assert sum(p.numel() for p in cnn.parameters()) == 10 * 300 + (3 + 4 + 5) * 300 * 150 + 450


def test_pretrained_rows_are_placed_and_the_others_start_random():
    table = TextCNN(Words(5, 4, torch.tensor([3]), torch.full((1, 4), 9.0))).words.weight
    assert table[3].tolist() == [9] * 4
    assert not table[:2].any()
    assert 0 < table[[2, 4]].abs().max() <= 0.25


def test_the_vocabularys_size_does_not_move_the_other_weights():
    def build(count):
        torch.manual_seed(0)
        return TextCNN(Words(count), dim=4)

    small, large = build(10), build(50)
    assert torch.equal(small.filters[0], large.filters[0])
    assert torch.equal(small.words.weight, large.words.weight[:10])


def test_bilstm_reads_both_ways_with_one_set_of_weights_and_stops_at_the_last_word():
    network = learners.classifier("bilstm").backbone
    forwards, backwards = (network.lstm(network.words.weight[order])[0][-1] for order in ([7, 8, 9], [9, 8, 7]))
    torch.testing.assert_close(network(padded(7, 8, 9))[0], torch.cat([forwards, backwards]))


def test_k_max_keeps_order_and_ignores_padding():
    signal = torch.tensor([[[3.0, -1, 5, 4, 99]], [[-2, -7, 99, 99, 99]]])
    pooled, kept = k_max(signal, columns=torch.tensor([4, 2]), k=torch.tensor([3, 3]), widest=4)
    assert pooled.tolist() == [[[3, 5, 4, 0]], [[-2, -7, 0, 0]]]
    assert kept.tolist() == [3, 2]


def test_dcnn_is_the_papers_convolve_fold_pool_bias_tanh():
    torch.manual_seed(0)
    network, words = DCNN(Words(20), dim=8, maps=(2, 3), dropout=0).double(), list(range(2, 15))
    signal = network.words.weight[words].T[:, None]  # (rows, maps, columns)
    for layer, k in zip(network.layers, [7, 4], strict=True):  # ⌈13 · 1/2⌉, then k_top
        rows, maps_in, window = len(signal), signal.shape[1], layer.kernel_size[0]
        filters = layer.weight.view(rows // 2, -1, 2, maps_in, window)
        wide = torch.stack([F.conv1d(signal[r], filters[r // 2, :, r % 2], padding=window - 1) for r in range(rows)])
        folded = wide[0::2] + wide[1::2]
        pooled = folded.gather(2, folded.topk(k).indices.sort().values)
        signal = (pooled + layer.bias.view(rows // 2, -1, 1)).tanh()
    torch.testing.assert_close(network(padded(*words))[0], signal.flatten())


@pytest.mark.parametrize("name", TEXT_BACKBONES)
@pytest.mark.parametrize("texts", [[()], [(), ()], [(7,)], [(), (7, 8, 7), (9,), (9,) * MAX_TOKENS, (8, 9, 7)]])
def test_both_forms_give_every_weight_the_same_gradient_however_short_the_texts(name, texts):
    tokens = torch.cat([padded(*words) for words in texts])
    gradients = []
    for fast in True, False:
        model = learners.classifier(name)
        model.backbone.fast = fast
        model(tokens).sin().sum().backward()
        gradients.append({name: weight.grad for name, weight in model.named_parameters()})
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-12)
