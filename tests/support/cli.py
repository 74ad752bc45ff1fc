"""The `ical` command in this process, and what a fresh process imports."""

import subprocess
import sys

from typer.testing import CliRunner

from ical_ray.cli.app import app


def ical(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *map(str, arguments)], capture_output=True, text=True)
    return done, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
