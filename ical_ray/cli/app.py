"""The `ical` command. Each verb imports its workflow and its summary when it runs, so that `--help` is instant."""

import atexit
import gc
import json
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any, TypeVar

import typer

from ical_ray.cli.display import Display
from ical_ray.cli.records import PredictResult
from ical_ray.cli.standard_streams import guarded_streams, stdout_kept_clear
from ical_ray.config.registration import REGISTER
from ical_ray.credentials import remember_secrets, scrub_uri
from ical_ray.errors import IcalError, JobError
from ical_ray.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

RunDir = Annotated[str, typer.Argument(metavar="RUN_DIR", help="The folder that `ical train` printed.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Dotted keys of the job.")]
JobAndSettings = Annotated[
    list[str] | None,
    typer.Argument(metavar="[JOB.yaml] [KEY=VALUE]...", help="A job file, then dotted keys that win over it."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout, and nothing else.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run the Python that a py: model's run folder holds.")]
Result = TypeVar("Result", bound=Mapping[str, object])


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train text and image classifiers, on this machine or on Ray, with every run in MLflow.

    Try: ical train data.name=digits loss.name=ical
    """


@app.command()
def inspect(arguments: JobAndSettings = None, as_json: Json = False) -> None:
    """Show what the data holds and what is wrong with it. Starts no Ray.

    It reads data.path, or data.name, exactly as train does.
    """
    with _displaying() as display, stdout_kept_clear():
        from ical_ray.cli.summary import print_inspection
        from ical_ray.workflows.inspect import inspect

        display.addFilter(lambda record: record.levelno < logging.WARNING)  # the result lists the warnings
        result = inspect(None, _parse_job(arguments))
    _print(result, as_json, print_inspection)


@app.command()
def train(arguments: JobAndSettings = None, as_json: Json = False) -> None:
    """Train one model.

    The main keys are data.name or data.path, model.name, loss.name, train.epochs and scaling.workers. The same name
    and job resume a run, or print its result.
    """
    with _displaying() as display, stdout_kept_clear():
        keys = _parse_job(arguments)
        from ical_ray.cli.summary import print_run
        from ical_ray.workflows.train import train

        result = train(None, keys, display.show)
    _print(result, as_json, print_run)
    _check_registered(result, keys)


@app.command()
def audit(
    arguments: JobAndSettings = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the suspects as .csv, .tsv, .jsonl or .parquet."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find labels that are probably wrong, and classes to merge.

    Try: ical audit data.path=tickets.csv data.id_column=ticket --output suspects.csv

    It takes the keys of train, scores every row with a model that never saw it, and changes none of your files.
    """
    with _displaying() as display, stdout_kept_clear():
        keys = _parse_job(arguments)
        from ical_ray.cli.audit_summary import print_audit
        from ical_ray.workflows.audit import audit

        result = audit(None, keys, output, display.show_folds)
    _print(result, as_json, print_audit)


@app.command()
def compare(arguments: JobAndSettings = None, as_json: Json = False) -> None:
    """Train arms on shared folds and seeds, and give a verdict.

    The main keys are those of train, and 'compare.losses=[softmax,ical]' or compare.arms.NAME.KEY=VALUE,
    compare.folds and compare.seeds. The first arm is the baseline. The same name and job resume.
    """
    with _displaying() as display, stdout_kept_clear():
        keys = _parse_job(arguments)
        from ical_ray.cli.summary import print_comparison
        from ical_ray.workflows.compare import compare

        result = compare(None, keys, display.show_trials)
    _print(result, as_json, print_comparison)


@app.command()
def tune(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SPACE.yaml] [KEY=VALUE]...", help="A job and the values to try, then dotted keys."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Search with Ray Tune, and leave the winner as a run.

    Try: ical tune data.path=tickets.csv tune.minutes=20

    Without a space file, it tries what suits the data, and keeps the default model unless a trial clearly beats it.
    The same name resumes, and may ask for more tune.minutes or tune.trials.
    """
    began_at = time.monotonic()
    with _displaying() as display, stdout_kept_clear():
        from ical_ray.config.given import given_keys
        from ical_ray.config.space_file import read_space

        settings = list(arguments or [])
        space = settings.pop(0) if settings and _names_a_job_file(settings[0]) else None
        file = read_space(space)  # a mistake in the space or the keys is refused before torch is imported
        keys = given_keys(None, settings)
        from ical_ray.cli.summary import print_search
        from ical_ray.workflows.tune import tune

        result = tune(space, keys, display.show_trials, began_at)
    _print(result, as_json, print_search)
    _check_registered(result, file.job | keys)


@app.command()
def evaluate(
    run_dir: RunDir,
    settings: Settings = None,
    against: Annotated[
        str | None, typer.Option("--against", metavar="OTHER_RUN", help="Say whether the run beats this one.")
    ] = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Score a run on its own test rows, or on data.path.

    Try: ical evaluate NEW data.path=this_week.csv --against OLD
    """
    with _displaying(), stdout_kept_clear():
        from ical_ray.cli.rivals import print_rivals
        from ical_ray.cli.summary import print_run
        from ical_ray.workflows.evaluate import evaluate

        result = evaluate(run_dir, settings, trust_code, against)
    _print(result, as_json, print_rivals if "against" in result else print_run)


@app.command()
def predict(
    run_dir: RunDir,
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table or an image; or a folder or glob of them.")],
    settings: Settings = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write a .csv, .tsv, .jsonl or .parquet file.")
    ] = None,
    top_k: Annotated[int | None, typer.Option("--top-k", metavar="K", help="Add the K likeliest classes.")] = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Label a table or images, and print CSV with prediction, confidence and familiarity added."""
    with _displaying() as display:
        from ical_ray.io.outputs import spooled
        from ical_ray.io.writers import plain_rows, write_csv
        from ical_ray.workflows.predict import Labelling, Tables

        with stdout_kept_clear():
            labelling = Labelling(run_dir, source, settings, top_k, trust_code)

        def tables() -> Tables:
            with stdout_kept_clear():  # and no longer, since the rows may be written to stdout
                yield from labelling.tables()

        predictions = None
        if output:
            labelling.write(output, tables())
            display.say(f"Wrote {labelling.input.rows:,} rows to {output}")
        elif as_json:
            predictions = [row for table in tables() for row in plain_rows(table)]
        else:
            with spooled(lambda: nullcontext(sys.stdout.buffer)) as file:
                write_csv(tables(), labelling.schema, file)
                display.live.stop()
    if as_json:
        written = scrub_uri(output) if output else output
        _print_json(PredictResult(rows=labelling.input.rows, output=written, predictions=predictions))


@app.command()
def export(
    run_dir: RunDir,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    settings: Settings = None,
    int8: Annotated[bool, typer.Option("--int8", help="Quantise the backbone, and measure what that costs.")] = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Write a run's model for ONNX Runtime, to run without torch.

    Try: ical export RUN_DIR router --int8 abstain.precision=0.95

    The folder's classifier.py takes raw texts or images. With --int8, data.path may name the labelled rows to score.
    """
    with _displaying(), stdout_kept_clear():
        from ical_ray.cli.export_summary import print_export
        from ical_ray.workflows.export import export

        result = export(run_dir, folder, settings, int8, trust_code)
    _print(result, as_json, print_export)


@app.command("list")
def list_runs(
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[storage=FOLDER]", help="A folder or a bucket's URI.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a storage's runs, comparisons, searches and audits, newest first."""
    with _displaying(), stdout_kept_clear():
        from ical_ray.cli.run_list import print_list
        from ical_ray.workflows.list_runs import list_runs

        result = list_runs(settings)
    _print(result, as_json, print_list)


def _check_registered(result: Mapping[str, object], keys: Mapping[str, object]) -> None:
    """Exit with 1 if the model was to be registered and is not, so that no script goes on to deploy an old one."""
    target = keys.get(REGISTER)
    if target and not result["registered"]:
        with _displaying():
            raise IcalError(
                f"The model is not registered as {target}, for the reason in the warning above. Mend that, and "
                f"repeat the command with name={result['name']}"
            )


def _parse_job(arguments: list[str] | None) -> dict[str, Any]:
    """Return the keys of the job file and the settings.

    A verb calls this before it imports its workflow, so that a mistyped key is refused without waiting for torch.
    """
    from ical_ray.config.given import given_keys

    settings = list(arguments or [])
    job = settings.pop(0) if settings and _names_a_job_file(settings[0]) else None
    return given_keys(job, settings)


def _names_a_job_file(argument: str) -> bool:
    key, equals, _ = argument.partition("=")
    return not equals or "://" in key or os.path.isfile(argument)  # noqa: PTH113  Path's raises for a long name


@contextmanager
def _displaying() -> Iterator[Display]:
    """Show the block's notices on stderr. An `IcalError` becomes a message, and exit code 2 for a bad job or else 1."""
    display = Display()
    try:
        with display:
            yield display
    except IcalError as error:
        display.say(f"Error: {error}", style="red")
        raise typer.Exit(2 if isinstance(error, JobError) else 1) from None


def _print(result: Result, as_json: bool, print_summary: Callable[[Result], None]) -> None:
    if as_json:
        _print_json(result)
    else:
        print_summary(result)


def _print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def main() -> None:
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's, which is lower than ours
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it warns of a read-only HOME, and does without
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are cleared away
    gc.set_threshold(10_000)  # at Python's 700, a sixth of the time of importing torch and MLflow goes to collecting
    atexit.register(gc.freeze)  # or Python spends its last second collecting the objects of torch, Ray and MLflow
    remember_secrets(*sys.argv)
    with guarded_streams():
        app(prog_name="ical")
