"""`ical export`: write a finished run's model as a folder that runs without torch, once it has been checked."""

import logging
import os

import onnx

from ical_ray.config.given import Overrides, only_keys
from ical_ray.data.warning_log import announce
from ical_ray.errors import JobError
from ical_ray.exports.check import Check
from ical_ray.exports.folder import checked_target, requirements_of, whole_folder, write_all_but_the_graph
from ical_ray.exports.int8_cost import find_held_out, measure_int8
from ical_ray.exports.onnx_predictor import GRAPH, import_runtime
from ical_ray.exports.quantising import quantise
from ical_ray.exports.records import ExportResult, Int8Cost
from ical_ray.exports.tracing import trace
from ical_ray.runs import abstention
from ical_ray.runs.evaluation_data import DATA_KEYS
from ical_ray.runs.folder import Run
from ical_ray.runs.predictor import Predictor
from ical_ray.tasks.deciders import AcceptanceRule

KEYS = (abstention.KEY, *DATA_KEYS)
PathOrUri = str | os.PathLike[str]
log = logging.getLogger(__name__)


def export(
    run_dir: PathOrUri, folder: PathOrUri, overrides: Overrides, int8: bool = False, trust_code: bool = False
) -> ExportResult:
    keys = only_keys(overrides, KEYS, "export")
    precision = keys.pop(abstention.KEY, None)
    if keys and not int8:
        raise JobError(f"{next(iter(keys))} names the rows on which --int8 is measured. Add --int8, or leave it out.")
    run = Run.open_finished(run_dir)
    target = checked_target(folder, run)
    predictor = Predictor(run, trust_code, abstention.acceptance_rule(run, precision))
    plan = predictor.export_plan()
    held_out = find_held_out(run, predictor, keys) if int8 else None
    import_runtime()  # before the exporter can, with its telemetry on

    cost = None
    check = Check(predictor, plan)
    with whole_folder(target) as staged:
        log.info("Tracing the network")
        onnx.save(trace(plan, predictor.pipeline.config.backbone), staged / GRAPH)
        write_all_but_the_graph(staged, predictor, plan, int8)
        log.info("Checking it against the run's model")
        largest_difference = check.of_float32(staged)
        if held_out:
            log.info("Quantising")
            quantise(staged / GRAPH)
            exported, largest_difference = check.of_int8(staged)
            if held_out.data:
                log.info("Scoring int8 and float32 on %s rows", f"{len(held_out.rows):,}")
                cost = measure_int8(predictor, exported, held_out.data, held_out.rows)

    warnings = held_out.warnings + _int8_warnings(predictor.rule, cost) if held_out else []
    if predictor.rule and predictor.rule.threshold is None:
        warnings.append(abstention.why_nothing_is_accepted(predictor.rule.precision, predictor.rule.rows_needed))
    announce(warnings)
    return ExportResult(
        folder=str(target),
        bytes=sum(file.stat().st_size for file in target.rglob("*") if file.is_file()),
        requirements=requirements_of(plan),
        int8=int8,
        checked_inputs=len(plan.probes),
        largest_difference=largest_difference,
        int8_cost=cost,
        abstention=abstention.abstention_on_test_rows(run, precision),
        warnings=warnings,
        run_dir=run.folder.uri,
    )


def _int8_warnings(rule: AcceptanceRule | None, cost: Int8Cost | None) -> list[str]:
    warnings = []
    if cost and cost["verdict"] == "worse":
        warnings.append("int8 scores lower than the run's own model, by more than noise. Consider leaving --int8 out")
    if not rule or rule.threshold is None:
        return warnings
    promise = f"The threshold for {100 * rule.precision:g}% precision was set for the run's own model"
    measured = cost["abstention"]["accepted_precision"] if cost and cost["abstention"] else None
    if measured is None:
        warnings.append(f"{promise}, and nothing shows that int8 keeps that promise")
    elif measured < rule.precision:
        warnings.append(f"{promise}, and int8 falls short of that precision on the scored rows")
    return warnings
