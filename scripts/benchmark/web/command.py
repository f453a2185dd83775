"""The `web` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from conll_ner.runtime.errors import UserError

from ..peers.report import describe_hardware
from ..texts import Size
from .contender import Contender
from .scores import GOLD_METHOD, score_agreement, score_gold
from .speed import compare_speed

DEFAULT_MODELS = ["web", "web-fast", "en_core_web_sm", "en_core_web_lg", "en_core_web_trf"]


def compare_web_pipelines(
    models: Annotated[
        list[str], Argument(help="Each a name or a directory. MODEL@PYTHON selects an interpreter.")
    ] = DEFAULT_MODELS,
    text: Annotated[
        Path | None, Option(exists=True, help='Time on this gzipped JSONL: {"text": ...}.')
    ] = None,
    gold: Annotated[
        list[Path] | None, Option(exists=True, help="Score on this annotated file. Repeatable.")
    ] = None,
    teacher: Annotated[
        Path | None, Option(exists=True, help="Score against this DocBin of a teacher's labels.")
    ] = None,
    python: Annotated[
        str | None, Option(help="The path of the default interpreter. Torch slows a cold start.")
    ] = None,
    rounds: Annotated[int, Option(min=1, help="The rounds of each timing.")] = 3,
    size: Size = 1,
) -> None:
    """Compare the web pipelines with spaCy's. --text, --gold and --teacher each select a part."""
    if not (text or gold or teacher):
        raise UserError("Nothing to measure. Pass --text, --gold or --teacher.")
    contenders = [Contender.parse(model, python) for model in models]
    if len({contender.name for contender in contenders}) < len(contenders):
        raise UserError(f"Two of {', '.join(models)} have the same name. Compare them in two runs.")
    if text:
        print(
            f"{describe_hardware()}\n\n{compare_speed(contenders, text, size, rounds)}", flush=True
        )
    if gold:
        print(f"{GOLD_METHOD}\n")
        for file in gold:
            print(score_gold(contenders, file, size), flush=True)
    if teacher:
        print("Tags, POS and lemmas are accuracies. The other columns are F1.\n")
        print(score_agreement(contenders, teacher, size))
