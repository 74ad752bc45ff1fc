"""The value of `data.label_map`. It is one key, since the names of classes may hold dots and any other character."""

from collections.abc import Mapping

LABEL_MAP = "data.label_map"


def entry_of(key: str) -> str | None:
    """Return `a.b` for the key `data.label_map.a.b`, and None for any key that is no entry of the map."""
    return key.removeprefix(f"{LABEL_MAP}.") if key.startswith(f"{LABEL_MAP}.") else None


def check_label_map(label_map: dict[str, str]) -> dict[str, str] | None:
    """Validate a map, and sort it so that its order does not tell two jobs apart. An empty one is no map."""
    if not all(name.strip() for name in (*label_map, *label_map.values())):
        raise ValueError("should hold no empty name. To leave a label's rows out, use data.missing_labels")
    final_names(label_map)
    return dict(sorted(label_map.items())) or None


def final_names(label_map: Mapping[str, str]) -> dict[str, str]:
    """Return the name at the end of each chain: with `a: b` and `b: c`, both `a` and `b` become `c`.

    So a map that is applied twice does what it does once, and a later file may have old names, new ones or both.
    """
    final = {}
    for start in label_map:
        chain = [start]
        while label_map.get(chain[-1], chain[-1]) != chain[-1]:
            chain.append(label_map[chain[-1]])
            if chain[-1] in chain[:-1]:
                raise ValueError(f"should not lead in a circle, as {' to '.join(map(repr, chain))} does")
        final[start] = chain[-1]
    return final
