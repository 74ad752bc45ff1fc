"""A text encoder and all that follows it, as a module that can be traced."""

from torch import Tensor

from ical_ray.models.encoders import Encoder
from ical_ray.models.ensemble import Ensemble
from ical_ray.pipelines.export_plan import Graph


class TextEncoderGraph(Graph):
    """Takes one window (B, T) of each of B texts, and gives as `features` the sum over each text's windows so far.

    That sum comes back as `earlier` with the text's next window, so no text is too long for the memory. The other
    outputs count after the last window. `codes` and `entries` are as `NgramSvm.padded_forward` takes them.
    """

    def forward(  # type: ignore[override]
        self, tokens: Tensor, earlier: Tensor, codes: Tensor | None = None, entries: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        model = self.model
        assert isinstance(model.backbone, Encoder)
        sums = earlier + model.backbone.summed(tokens)
        features = model.backbone.normalised(sums)
        if not isinstance(model, Ensemble):
            scores = model.scores(model.adapted(features))
        elif model.ngrams and codes is not None and entries is not None:
            scores = model.mixed_scores(features, model.ngrams.padded_forward(codes, entries))
        else:
            scores = model.mixed_scores(features, None)
        return *self.answers(scores, features), sums
