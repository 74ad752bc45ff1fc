"""`tracking.register`: the name, and the alias, under which a command puts its model in MLflow's registry."""

import re
from typing import Any, NamedTuple

REGISTER = "tracking.register"
MAX_CHARACTERS = 255  # of MLflow's columns
# MLflow takes more characters in a name, but then cannot find it by `models:/NAME@ALIAS` or by a search.
_NAME = re.compile(r"\w([\w. -]*\w)?")
_ALIAS = re.compile(r"[\w-]+")
_RESERVED_ALIAS = re.compile(r"latest|v\d+", re.IGNORECASE)


class RegistryName(NamedTuple):
    """A registered model's name, and the alias that is to point at the new version."""

    name: str
    alias: str | None

    def __str__(self) -> str:
        return f"{self.name}@{self.alias}" if self.alias else self.name

    @classmethod
    def parse(cls, text: str) -> "RegistryName":
        """Split `NAME` or `NAME@ALIAS`. Raises ValueError for what MLflow would refuse after the training."""
        name, at_sign, alias = text.partition("@")
        if not _NAME.fullmatch(name):
            raise ValueError(
                "should be NAME or NAME@ALIAS, as in router@champion. A name has letters, digits and _, "
                "and between those also dots, hyphens and spaces"
            )
        if at_sign and not _ALIAS.fullmatch(alias):
            raise ValueError("should have one alias after the @, of letters, digits, _ and -")
        if _RESERVED_ALIAS.fullmatch(alias):
            raise ValueError("should have another alias, since MLflow reserves latest, v1, v2 and so on")
        if max(len(name), len(alias)) > MAX_CHARACTERS:
            raise ValueError(f"should have at most {MAX_CHARACTERS} characters in its name, and in its alias")
        return cls(name, alias or None)


def check_registry_name(text: str | None) -> str | None:
    if text is not None:
        RegistryName.parse(text)
    return text


def take_registry_name(given: dict[str, Any]) -> tuple[dict[str, Any], RegistryName | None]:
    """Return the keys without `tracking.register`, and its value.

    The key is an order to one command, and no part of the job. If it were stored, repeating an old run by its name or
    training its job file would put that model into service.
    """
    others = {key: value for key, value in given.items() if key != REGISTER}
    text = given.get(REGISTER)
    return others, RegistryName.parse(text) if text else None
