"""Splits that run forward in time: all that is scored is newer than all that is trained on, and of other groups."""

from dataclasses import dataclass

import numpy as np

from ical_ray.data.group_splits import groups_to_keep

FOLDED_SHARE = 0.5  # folds score the newer half of the rows, so that even the first has much to learn from
# Where most groups span a cut, up to this share of the older rows is given up so that newer ones can be scored.
MOST_GIVEN_UP = 0.2
Rows = np.ndarray


@dataclass(frozen=True)
class Timeline:
    """The time, the group id and the label of each of a dataset's rows."""

    times: np.ndarray
    groups: np.ndarray
    labels: np.ndarray

    def hold_out_newest(self, rows: Rows, share: float, moments_to_keep: int = 1) -> tuple[Rows, Rows]:
        """Split rows into (kept, held out), at the moment that comes nearest to holding out this share."""
        cuts = self._cuts(rows, [share], moments_to_keep)
        if not len(cuts):
            return rows, rows[:0]
        is_newer = self.times[rows] >= cuts[0]
        return self._separate(rows[~is_newer], rows[is_newer])

    def forward_folds(self, rows: Rows, folds: int) -> list[tuple[Rows, Rows]]:
        """Return each fold's (kept, held out): a period of the newer rows, and all that came before it.

        There are fewer folds where the rows have too few moments, or a period has no group to spare.
        """
        times = self.times[rows]
        cuts = self._cuts(rows, (FOLDED_SHARE * np.arange(1, folds + 1) / folds).tolist(), moments_to_keep=1)
        periods = np.searchsorted(cuts, times, side="right")
        pairs = [self._separate(rows[periods < period], rows[periods == period]) for period in range(1, len(cuts) + 1)]
        return [(kept, held_out) for kept, held_out in pairs if len(held_out)]

    def _cuts(self, rows: Rows, shares: list[float], moments_to_keep: int) -> np.ndarray:
        """Return distinct ascending moments, from each of which on lies about one of these ascending shares."""
        moments, counts = np.unique(self.times[rows], return_counts=True)
        shares_from = np.cumsum(counts[::-1])[::-1] / max(len(rows), 1)
        end = len(moments)
        chosen = []
        for share in shares:
            if end <= moments_to_keep:
                break
            # As a ratio, so that a last day of three rows is not taken for a tenth.
            distances = np.abs(np.log(shares_from[moments_to_keep:end] / share))
            end = moments_to_keep + int(distances.argmin())
            chosen.append(end)
        return moments[chosen[::-1]]

    def _separate(self, older: Rows, newer: Rows) -> tuple[Rows, Rows]:
        """Give each group one side of a cut, and leave out its rows on the other.

        A group takes the side on which it has more rows. If that leaves under half of the newer rows, further groups
        are held out: those first that cost the fewest older rows for each one that they bring.
        """
        ids, group_of = np.unique(self.groups[np.concatenate([older, newer])], return_inverse=True)
        group_of_older, group_of_newer = np.split(group_of, [len(older)])
        older_rows = np.bincount(group_of_older, minlength=len(ids))
        newer_rows = np.bincount(group_of_newer, minlength=len(ids))
        is_free = ~groups_to_keep(self.labels[older], group_of_older, older_rows)
        is_held_out = is_free & (newer_rows > older_rows)

        held_out = newer_rows[is_held_out].sum()
        given_up = older_rows[is_held_out].sum()
        others = np.flatnonzero(is_free & ~is_held_out & (newer_rows > 0))
        for group in others[np.argsort(older_rows[others] / newer_rows[others], kind="stable")]:
            if 2 * held_out >= len(newer):
                break
            if not held_out or given_up + older_rows[group] <= MOST_GIVEN_UP * len(older):
                is_held_out[group] = True
                held_out += newer_rows[group]
                given_up += older_rows[group]
        return older[~is_held_out[group_of_older]], newer[is_held_out[group_of_newer]]
