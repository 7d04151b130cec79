"""Sending a command's records where the options say, and telling the user what was assumed."""

import sys
from collections.abc import Collection, Iterable
from importlib import import_module
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gqa_calc.errors import InputError
from gqa_calc.grid import Grid
from gqa_calc.options import words
from gqa_calc.output.console import note
from gqa_calc.output.files import check_destinations, is_stdout, replacing
from gqa_calc.units import plural

if TYPE_CHECKING:
    from gqa_calc.planning.engines.base import Engine
    from gqa_calc.planning.placement import Replica
    from gqa_calc.planning.planner import Answer, Plans


class Destinations:
    """--json, --csv, --plot and --save, checked before any work is done."""

    def __init__(
        self,
        json: bool,
        csv: Path | None,
        plot: Path | None = None,
        save: Path | None = None,
        *,
        inputs: Iterable[str | None] = (),
    ) -> None:
        if csv and is_stdout(csv):
            csv = Path("-")
        self.json, self.csv, self.plot = json, csv, plot
        self.wants_table = not (json or csv)
        if json and str(csv) == "-":
            raise InputError(
                "--json and --csv - would both write to stdout; choose one, or give --csv a file."
            )
        if csv and (csv.name.startswith("--") or csv.suffix.lower() in (".xlsx", ".xls", ".ods", ".json")):
            raise InputError(f"--csv takes the name of a CSV file, not {csv}; give one such as plan.csv.")
        if plot and plot.suffix.lower() not in (".png", ".svg"):
            raise InputError(f"--plot {plot} must end in .png or .svg.")
        files = [
            (csv if str(csv) != "-" else None, "CSV"),
            (plot, plot.suffix[1:].upper() if plot else ""),
            (save, "hardware"),
        ]
        read = [name for text in inputs if text for name in (text, *words(text))]
        check_destinations([(path, kind) for path, kind in files if path], read)
        if plot:
            import_module("gqa_calc.output.plot")

    def export_one(self, row: Any, names: Collection[str], **more: object) -> None:
        """A single record, which JSON gives as an object with `more` beside its fields."""
        Destinations(False, self.csv).export([row], 1, names)
        if self.json:
            print(dumps(row._asdict() | more, indent=2))

    def export(self, rows: Iterable[Any], count: int, names: Collection[str]) -> None:
        """`names` is the users' text in the rows."""
        if self.wants_table:
            return
        from gqa_calc.output.export import write_csv, write_json
        from gqa_calc.output.progress import progress

        if self.csv and str(self.csv) != "-":
            # Excel reads UTF-8 only after a byte-order mark; pandas skips it.
            encoding = "utf-8" if all(name.isascii() for name in names) else "utf-8-sig"
            with (
                progress("Writing") as advance,
                replacing(self.csv) as draft,
                draft.open("w", encoding=encoding, errors="replace", newline="") as file,
            ):
                write_csv(rows, file, names, lambda done: advance(done / count))
            note(f"Wrote {plural(count, 'row')} to {self.csv}.")
        with progress("Writing") as advance:

            def written(done: int) -> None:
                if not sys.stdout.isatty():
                    advance(done / count)

            if str(self.csv) == "-":
                sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
                write_csv(rows, sys.stdout, names, written)
            elif self.json:
                write_json(rows, sys.stdout, written)


def note_assumptions(grid: Grid, plans: "Plans | None" = None, replica: "Replica | None" = None) -> None:
    """`replica` is the placement, where there is only one."""
    notes = [
        f"{each[0].published.name}: {text}" for _, each in grid.blocks for text in each[0].published.notes
    ]
    if plans:
        sized = [(lengths, planners[0].engine.model) for lengths, planners in plans.blocks]
    else:
        sized = [(lengths, variants[0].published) for lengths, variants in grid.blocks]
    for lengths, model in sized:
        if not grid.axes.seq:
            whose = "its maximum" if lengths[0] == model.max_seq else "the engine's default"
            notes.append(f"No --seq: {model.name} is sized at {whose}, {plural(lengths[0], 'token')}.")
        elif model.max_seq and max(lengths) > model.max_seq and not replica:
            past = f"{max(lengths):,} tokens is past the maximum of {model.name}, {model.max_seq:,}"
            notes.append(f"{past}; computed all the same.")
    if grid.left_out:
        left_out = grid.left_out * (len(plans) // len(grid) if plans else 1)
        notes.append(f"Left out {plural(left_out, 'row')} whose g and tp cannot go together.")
    for planner in plans.planners if plans else []:
        notes += _engine_notes(planner.engine, replica or planner.search.asked, max(grid.batches))
    for text in dict.fromkeys(notes):
        note(text)


def note_choice(answer: "Answer", *, has_seq: bool) -> None:
    row, engine, replica = answer
    notes = [f"{row.model}: {text}" for text in engine.model.notes]
    if not has_seq:
        notes.append(f"No --seq: the choice is for {plural(row.seq, 'token')}.")
    for text in (*notes, *_engine_notes(engine, replica, row.batch)):
        note(text)


def _engine_notes(engine: "Engine", replica: "Replica", batch: int) -> list[str]:
    notes = [*engine.machine.notes, *engine.assumptions(replica)]
    if batch > 1 and not engine.gpu.flops_per_s:
        notes.append(
            f"The arithmetic rate of {engine.gpu.name} is unknown, so speed is from bandwidth alone."
        )
    if engine.model.weights and not engine.deployment.model.weights:
        notes.append(f"For speed, {engine.model.name} is taken to read all its weights at each step.")
    return notes
