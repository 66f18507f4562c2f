"""The command line's arguments. The libraries load only once a command runs, so --help is instant."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from covertly import study_cli


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's encoding may lack the letters of a label

    with _lasting_objects() if arguments is None else nullcontext():  # only if the process is ours
        from covertly import commands
        from covertly.models.errors import InputError

    try:
        module = commands if hasattr(commands, options.command) else import_module("covertly.study_commands")
        getattr(module, options.command)(options)
    except InputError as error:
        print(f"covertly: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"covertly: cannot write {error.filename or 'the results'}: {error.strerror}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("covertly: interrupted.", file=sys.stderr)
        return 130
    return 0


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """Searching the libraries' objects for garbage, as they load and again at exit, slows a short command."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        import covertly

        print(f"covertly {covertly.__version__}")
        parser.exit()


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} needs a name, an equals sign and a value")
    return name.strip(), value.strip()


def _codes(text: str) -> tuple[str, list[tuple[str, str]]]:
    name, _, codes = text.partition(":")
    pairs = re.findall(r"(,?[^=,]*)=([^=,]*)(?:,|$)", codes)  # a comma can itself be a key on the keyboard
    if not pairs or ",".join(map("=".join, pairs)) != codes:
        raise argparse.ArgumentTypeError(f"{text!r} should be like response:f=0,j=1")
    return name.strip(), [(code.strip(), meaning.strip()) for code, meaning in pairs]


def _pairs(parser: argparse.ArgumentParser, flag: str, metavar: str, description: str) -> None:
    parser.add_argument(
        flag, type=_pair, action="append", default=[], metavar=metavar, help=f"{description}; may be repeated"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="covertly", description="Bayesian observer models of covert attention.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("--model", help="such as yesno or localisation")
    _pairs(model, "--set", "NAME=VALUE", "a parameter (a number, free, a prior or a formula) or an option")
    design = argparse.ArgumentParser(add_help=False, parents=[model])
    design.add_argument("design", type=Path, help="a table with a row for each display")
    trials = argparse.ArgumentParser(add_help=False, parents=[model])
    trials.add_argument("trials", type=Path, nargs="+", help="files or folders of trials, or one analysis file (.toml)")
    _pairs(trials, "--column", "OURS=THEIRS", "what the table calls one of our columns")
    trials.add_argument(
        "--values",
        type=_codes,
        action="append",
        default=[],
        metavar="COLUMN:THEIRS=OURS,…",
        help="what a column's codes stand for, such as response:f=0,j=1; may be repeated",
    )
    _pairs(trials, "--constant", "COLUMN=VALUE", "a column that is the same throughout")
    trials.add_argument("--rt-unit", metavar="UNIT", help="ms if rt and deadline are in milliseconds (default: s)")
    trials.add_argument("--file-names", metavar="FORM", help="columns in the files' names: '{participant}_{session}_*'")
    trials.add_argument("--sheet", metavar="NAME", help="which sheet of a workbook to read")
    trials.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="FILTER",
        help="the rows to use, such as \"task == 'detection'\"",
    )
    seed = argparse.ArgumentParser(add_help=False)
    seed.add_argument("--seed", type=int, help="the same seed gives the same result")
    out = argparse.ArgumentParser(add_help=False)
    out.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")

    def command(name: str, description: str, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return commands.add_parser(name, parents=parents, help=description, description=description)

    command("predict", "exact response probabilities for a design", design)

    simulate = command("simulate", "simulated trials for a design", design, seed)
    size = simulate.add_mutually_exclusive_group()
    size.add_argument("--repeats", type=int, metavar="K", help="show each participant each row K times (default: once)")
    size.add_argument("--trials", type=int, metavar="T", help="give each participant T trials, drawn by weight")
    simulate.add_argument("--participants", type=int, metavar="P", help="default: 1")
    _pairs(simulate, "--spread", "NAME=SD", "how much a parameter differs between participants, on its link scale")

    command("check", "show how trials are read, without fitting them", trials)

    fit = command("fit", "fit a model, and write fit.nc, summary.csv and report.html", trials, seed)
    fit.add_argument("--out", type=Path, metavar="DIR", help="the folder for the results")
    fit.add_argument("--draws", type=int, help="draws for each chain (default: 1,000 or 2,000, and more if needed)")
    fit.add_argument("--tune", type=int, help="tuning steps for each chain")
    fit.add_argument("--chains", type=int, help="default: 4")
    fit.add_argument("--cores", type=int, help="chains to run at once (default: as many as possible)")
    fit.add_argument("--overwrite", action="store_true", help="replace a different fit that is in the folder")

    study_cli.add_commands(command, _pairs, seed)

    command("figures", "draw the papers' figures, with their numbers as CSV", out)

    demo = command("demo", "simulate a cueing study, fit it and write its report")
    demo.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default: out/demo")
    return parser
