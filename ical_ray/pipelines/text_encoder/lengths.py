"""How much of a text an encoder reads, and how much of that at once."""

from dataclasses import dataclass

from ical_ray.config.keys import Keys
from ical_ray.data.text.truncation import MOST_TOKENS
from ical_ray.pipelines.spec import has_first_defaults

USUAL_WINDOW = 256  # for an encoder that names no length of its own


@dataclass(frozen=True)
class Lengths:
    """Both count tokens, with the special ones."""

    max_tokens: int | None  # where a text is cut, if it is
    window: int | None  # a longer text is read in several parts. None reads `max_tokens` at once.
    advice: str = ""  # for texts that are cut


def lengths_for(keys: Keys, limit: int, own_length: int | None) -> Lengths:
    """Return a job's lengths. `limit` is the most that its encoder can take, and `own_length` what it was made for."""
    limit = min(limit, MOST_TOKENS)
    window = min(own_length or USUAL_WINDOW, limit)
    max_tokens = keys.get("data.max_tokens")
    if keys["model.freeze"] and not has_first_defaults(keys):
        advice = "Leave data.max_tokens out to read whole texts"
        fits_at_once = max_tokens is not None and max_tokens <= limit
        return Lengths(max_tokens, None if fits_at_once else window, advice)
    max_tokens = min(max_tokens or window, limit)
    if max_tokens < limit:
        return Lengths(max_tokens, None, f"Raise data.max_tokens, up to {limit:,}")
    return Lengths(max_tokens, None, "This encoder takes no more at once. With model.freeze=true it reads whole texts")
