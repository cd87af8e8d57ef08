"""`screening train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from screening.commands.common import DataArgument, ReadingsFlag, WhereOption, load_examples, note
from screening.commands.versions import announce, describe_data, new_origin, show_comparison
from screening.runtime.bundle import Part
from screening.training.request import Branches, Recipe, Request


def train(
    part: Annotated[Part, typer.Argument(help="The network to train.")],
    data: DataArgument = None,
    readings: ReadingsFlag = False,
    boxes: Annotated[
        Path | None, typer.Option(exists=True, help="A CSV file of boxes around findings.")
    ] = None,
    not_chest: Annotated[
        Path | None,
        typer.Option(exists=True, help="lungs: a folder of images that the gate must refuse."),
    ] = None,
    where: WhereOption = None,
    leave_out: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="triage: treat it as a new hospital. Can be repeated."),
    ] = None,
    recipe: Annotated[
        Recipe,
        typer.Option(
            help="'resnet' trains the paper's triage network, and 'paper' its method too."
        ),
    ] = Recipe.DEFAULT,
    branches: Annotated[
        Branches, typer.Option(help="triage: one branch of the paper's network alone.")
    ] = Branches.BOTH,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="VERSION", help="Fine-tune this version, or 'shipped'."),
    ] = None,
    all_layers: Annotated[
        bool,
        typer.Option("--all-layers", help="opacities: fine-tune all of the detector on grades."),
    ] = False,
    pretrained: Annotated[
        str | None,
        typer.Option(
            "--pretrained", "--imagenet", help="A file or Hugging Face repository to start from."
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="A full run, if left out.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=2)] = None,
    learning_rate: Annotated[float | None, typer.Option(min=0)] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    loaders: Annotated[
        int, typer.Option(min=0, help="Processes that prepare batches. A GPU needs several.")
    ] = 0,
    output: Annotated[
        Path | None,
        typer.Option(help="The run's folder; training/PART in the data folder, if left out."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a stopped run.")] = False,
) -> None:
    """Train one network, and compare the new model version with its parent. It is not activated."""
    from screening.evaluation import measuring
    from screening.evaluation.dataset import in_split
    from screening.settings import load_settings
    from screening.store import models
    from screening.training import loop, running

    request = Request(
        part=part,
        recipe=recipe,
        branches=branches,
        fine_tuning=start is not None,
        all_layers=all_layers,
        left_out=tuple(source.strip().casefold() for source in leave_out or ()),
        not_chest=not_chest,
        pretrained=pretrained,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        loaders=loaders,
    )
    settings = load_settings()
    folder = output or settings.home / "training" / part
    running.check_folder(folder, resume=resume)
    parent = models.choose(settings, start)
    examples = load_examples(data, where, readings=readings, boxes=boxes)
    held_out = running.films_to_compare_on(examples, part)
    shortage = running.shortage(held_out, part)
    if shortage:
        note(f"The new version will not be offered for use. There are {shortage}.")
    trained = running.run(request, examples, parent, folder, note)
    print(f"On val: {loop.describe(trained.figures)}")
    with models.drafted(settings.home, parent, {part: trained.file}) as draft:
        comparison = measuring.compare(held_out, parent, draft)
        comparison = replace(
            comparison,
            before={**comparison.before, **trained.parent_figures},
            after={**trained.figures, **comparison.after},
        )
        show_comparison(comparison, "parent", "new")
        training_films = in_split(examples, "train")
        origin = new_origin(
            parent,
            describe_data(data, len(training_films), readings=readings),
            comparison,
            trained_on=training_films,
            tuned_on=in_split(examples, "val"),
            objections=[shortage] if shortage else [],
        )
        announce(models.install(settings.home, draft, origin))
