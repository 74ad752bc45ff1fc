"""The warnings of a comparison or a search, in its folder."""

from ical_ray.data.warning_log import distinct
from ical_ray.runs.folder import STUDY_RECORD
from ical_ray.studies.folder import Study


def store_warnings(study: Study, warnings: list[str]) -> None:
    """Adds the warnings about the data to the record of a study that has begun."""
    (study.folder / STUDY_RECORD).write_json(study.record() | {"warnings": warnings})


def stored_warnings(study: Study) -> list[str]:
    """The warnings about the data, and those of a search's winner."""
    of_winner = study.winner.warnings() if study.winner.finished else []
    return distinct([*study.record().get("warnings", []), *of_winner])
