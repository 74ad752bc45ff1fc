"""Joins the groups of `data.group_column` that share an input, so that neither a group nor a copy crosses a split."""

import numpy as np

# Shares of all rows that copies may join to one of the user's groups: at most, and once that has been passed.
GIANT_SHARE = 0.2
SMALL_SHARE = 0.025
FEW_GROUPS = 3  # so many of average size may be joined to one, even where that is more than the small share


def joined_groups(groups: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """Return each row's connected component, where rows are linked by their group and by their input.

    A stock phrase such as "thanks" can chain most groups into one, which could not be split at all. Then an input
    links its groups only while the result stays small, and those that the fewest groups share come first.
    A component's id is the least of its groups' ids, so the order of the rows changes nothing.
    """
    ids, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    links = _links(group_of, identities)
    giant = GIANT_SHARE * len(groups)
    components = _Components(sizes)
    for linked in links:
        components.join(linked)
    if components.most_joined_rows > giant:
        limit = min(max(SMALL_SHARE * len(groups), FEW_GROUPS * sizes.mean()), giant)
        components = _Components(sizes)
        for linked in links:
            components.join(linked, limit)
    roots = np.array([components.root(group) for group in range(len(ids))])
    return ids[roots][group_of]


def _links(group_of: np.ndarray, identities: np.ndarray) -> list[list[int]]:
    """Return the groups of each input that lies in several, the shortest lists first."""
    _, input_of = np.unique(identities, return_inverse=True)
    group_count = group_of.max() + 1
    inputs, groups = np.divmod(np.unique(input_of * group_count + group_of), group_count)
    _, starts, counts = np.unique(inputs, return_index=True, return_counts=True)
    is_shared = counts > 1
    spans = zip(starts[is_shared], counts[is_shared], strict=True)
    return sorted((groups[start : start + count].tolist() for start, count in spans), key=len)


class _Components:
    """A union-find over groups of these sizes. A component's joined rows are those outside its largest group."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.parents = list(range(len(sizes)))
        self.rows = sizes.tolist()  # of the component, at each root; likewise the next
        self.largest_group = sizes.tolist()
        self.most_joined_rows = 0

    def root(self, group: int) -> int:
        while self.parents[group] != group:
            self.parents[group] = self.parents[self.parents[group]]
            group = self.parents[group]
        return group

    def join(self, groups: list[int], limit: float = np.inf) -> None:
        """Put these groups in one component, unless it would have more than `limit` joined rows."""
        roots = {self.root(group) for group in groups}
        rows = sum(self.rows[root] for root in roots)
        largest_group = max(self.largest_group[root] for root in roots)
        if rows - largest_group > limit:
            return
        first = min(roots)
        for root in roots:
            self.parents[root] = first
        self.rows[first] = rows
        self.largest_group[first] = largest_group
        self.most_joined_rows = max(self.most_joined_rows, rows - largest_group)
