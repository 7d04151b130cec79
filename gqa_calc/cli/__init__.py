"""The command line. Each command is a module that parses, calls and renders; only the one asked for loads."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gqa_calc import InputError, __version__

COMMANDS = ("sweep", "fit", "plan", "probe", "verify", "convert", "uptrain", "list", "show")
_OWN_OPTIONS = ("--help", "-h", "--version", "--install-completion", "--show-completion")
_BAD_INPUT = 2
_BUG = 70  # sysexits.h's EX_SOFTWARE. Python's own 1 is our "no"
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # as a shell reports those signals
_EXTRAS = {"probe": "probe", "verify": "torch", "convert": "torch", "uptrain": "torch"}  # by command
_EXTRA_FOR_MODULE = {"matplotlib": "plot", "torch": "torch"}  # whichever command needs it


def _blank_flag_types(params: list[Any]) -> list[Any]:
    """typer's help would show <bool> beside each flag."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _blank_flag_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _blank_flag_types(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """sweep is the default command."""
        return super().parse_args(
            ctx, ["sweep", *args] if args and args[0] not in COMMANDS + _OWN_OPTIONS else args
        )

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # which typer would turn into status 1, our "no"
            return _CLOSED_PIPE


def _version(asked: bool) -> None:
    if asked:
        print(f"gqa-calc {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Size an LLM's KV cache, see what fits where and what traffic costs, and time GQA against MHA.

    The default command is sweep. Try: gqa-calc llama2-70b --seq 4096
    """


def _command_name(args: list[str]) -> str:
    return args[0] if args and args[0] in COMMANDS else "sweep"


def build_app(args: list[str]) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(cls=_Group, callback=_root, context_settings=settings, pretty_exceptions_enable=False)
    needs_all = not args or args[0] in _OWN_OPTIONS  # completion comes without arguments too
    for name in COMMANDS if needs_all else [_command_name(args)]:
        app.command(name, cls=_Command)(import_module(f"gqa_calc.cli.{name}").command)
    return app


def run(args: list[str]) -> int:
    """Run a command line. The status is 0 when done, 1 when the answer is no, and 2 for bad input."""
    command = _command_name(args)
    try:
        asks_nothing = not args and "_GQA_CALC_COMPLETE" not in os.environ
        status = build_app(args)(["--help"] if asks_nothing else args, "gqa-calc", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except InputError as error:
        problem = str(error)
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        problem = f"{message.rstrip('.')}. See `gqa-calc {command} --help`."
    except ModuleNotFoundError as error:
        extra = _EXTRA_FOR_MODULE.get(str(error.name).partition(".")[0]) or _EXTRAS.get(command)
        if extra is None:
            return _report_bug()
        problem = f'this needs {error.name}. In gqa-calc\'s checkout, run: pip install ".[{extra}]"'
    except BrokenPipeError:
        return _CLOSED_PIPE
    except OSError as error:
        problem = f"{error.filename or 'the output'}: {error.strerror or error}."
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception:
        return _report_bug()
    from gqa_calc.output.console import note

    with suppress(OSError):  # stderr may be full too
        note("Error: " + problem.replace("\n", " "), "red")
    return _BAD_INPUT


def _report_bug() -> int:
    import traceback

    traceback.print_exc()
    print("This is a bug in gqa-calc. Please report it, with the lines above.", file=sys.stderr)
    return _BUG


def main() -> None:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it searches every installed package
    for name in ("SIGTERM", "SIGHUP"):  # these end a command as Ctrl-C does, which removes its drafts
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if sys.stdout is None:  # a descriptor that takes no writes fails only the commands that print
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    if status > 1:  # whatever stdout still holds cannot be delivered
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if not gc.isenabled():
        gc.freeze()  # spares the exit a last collection
    sys.exit(status)
