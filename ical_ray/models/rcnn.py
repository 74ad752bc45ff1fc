"""The recurrent convolutional network of Liang and Hu (2015), from its description. An approximation."""

from torch import Tensor, nn
from torch.nn import functional as F

from ical_ray.models.limits import require_positive
from ical_ray.models.pixels import LayeredBackbone, Pixels


class RecurrentConv(nn.Module):
    """h₀ = g(W_f ∗ u), hₜ = g(W_f ∗ u + W_r ∗ hₜ₋₁), where g is ReLU and then local response normalisation."""

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.neighbours = max(width // 8, 1)
        self.feed_forward = nn.Conv2d(width, width, 3, padding=1)
        self.recurrent = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(self.feed_forward.weight, nonlinearity="relu")

    def forward(self, u: Tensor) -> Tensor:
        drive = self.feed_forward(u)
        state = self._activate(drive)
        for _ in range(self.steps):
            state = self._activate(drive + self.recurrent(state))
        return state

    def _activate(self, z: Tensor) -> Tensor:
        return F.local_response_norm(F.relu(z), self.neighbours, alpha=1e-3, beta=0.75)


class RCNN(LayeredBackbone):
    """A convolution and four recurrent convolutional layers, with max pooling before the first and the third."""

    def __init__(self, pixels: Pixels, *, width: int = 160, steps: int = 3, dropout: float = 0.2) -> None:
        require_positive(width=width, steps=steps)
        layers: list[nn.Module] = [nn.Conv2d(pixels.channels, width, 5, padding=2), nn.ReLU()]
        for number in range(4):
            if number % 2 == 0:
                layers.append(nn.MaxPool2d(3, stride=2, padding=1))
            layers += [nn.Dropout(dropout if number else 0.0), RecurrentConv(width, steps)]
        super().__init__(pixels, [*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten()], width)
