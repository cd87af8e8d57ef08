"""`screening simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from screening.commands.common import DataArgument, WhereOption, load_examples, note
from screening.errors import ScreeningError
from screening.standards.reading import Profusion, Shape, Zone


class Simulator(StrEnum):
    """Which simulator paints the disease."""

    TRAINING = "training"
    SECOND = "second"


def simulate(
    data: DataArgument,
    output: Annotated[
        Path, typer.Option(file_okay=False, help="A new folder for the films and their truth.")
    ],
    count: Annotated[int, typer.Option(min=1, help="How many films to make.")] = 100,
    where: WhereOption = None,
    profusion: Annotated[Profusion | None, typer.Option(help="In every affected zone.")] = None,
    shape: Annotated[Shape | None, typer.Option(case_sensitive=False)] = None,
    zone: Annotated[
        list[Zone] | None, typer.Option(case_sensitive=False, help="Repeat it for each zone.")
    ] = None,
    large: Annotated[
        Literal["A", "B", "C"] | None, typer.Option(case_sensitive=False, help="Large opacities.")
    ] = None,
    aggregation: Annotated[
        bool, typer.Option("--aggregation", help="Small opacities that run together.")
    ] = False,
    form: Annotated[
        Literal["tumour", "ragged", "contracted"] | None,
        typer.Option(case_sensitive=False, help="What the large opacities look like."),
    ] = None,
    coalescing: Annotated[
        bool, typer.Option("--coalescing", help="Dense disease that whitens the lungs.")
    ] = False,
    plaques: Annotated[bool, typer.Option("--plaques", help="Pleural plaques.")] = False,
    generator: Annotated[
        Simulator, typer.Option(help="'second' is one that training never uses.")
    ] = Simulator.TRAINING,
    plain: Annotated[
        bool, typer.Option("--plain", help="Leave out the random vendor's processing.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Paint pneumoconiosis into the healthy films of DATA. What is not asked for is random."""
    from screening.runtime.bundle import Part
    from screening.runtime.loader import load_runner
    from screening.settings import load_settings
    from screening.store import models
    from screening.training.simulator import beads, disease
    from screening.training.simulator.cases import Order
    from screening.training.simulator.films import write_films

    if generator == Simulator.SECOND and (form or coalescing or plaques):
        raise ScreeningError("the second generator has no --form, --coalescing or --plaques")
    if output.exists() and any(output.iterdir()):
        raise ScreeningError(f"{output} is not empty: choose a new folder")
    write_films(
        load_examples(data, where),
        load_runner(models.choose(load_settings(), None), Part.LUNGS),
        output,
        Order(profusion, shape, tuple(zone or ()), large, aggregation, form, coalescing, plaques),
        count=count,
        renderer=beads.render if generator == Simulator.SECOND else disease.render,
        seed=seed,
        processed=not plain,
        warn=note,
    )
    print(f"Wrote {count} simulated films, with their truth in {output / 'films.csv'}")
