"""`conll-ner evaluate` and `conll-ner score`."""

import json
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ..evaluation import conlleval
from ..files import check_outputs, list_files, list_pipeline_files, read_bytes, stage_output
from ..runtime.errors import UserError
from .terminal import ASSETS_DIRECTORY, Device, console, parse_optional, split_commas

Tokens = StrEnum("Tokens", "auto gold raw")

_output_option = partial(typer.Option, rich_help_panel="Output files")
_scoring_option = partial(typer.Option, rich_help_panel="Scoring")


def evaluate(
    model: Annotated[
        str, typer.Argument(help="Directory or name of a spaCy pipeline, open_ner, or answerer.")
    ],
    data: Annotated[
        str, typer.Argument(help="A file that convert reads, a corpus's test split, or SQuAD JSON.")
    ],
    output: Annotated[Path | None, _output_option(help="JSON file with the scores.")] = None,
    report: Annotated[Path | None, _output_option(help="HTML report with every error.")] = None,
    predictions: Annotated[Path | None, _output_option(help="Tags in conlleval's format.")] = None,
    against: Annotated[str | None, _scoring_option(help="A second pipeline to compare.")] = None,
    tokens: Annotated[
        Tokens, _scoring_option(help="Gold tokens or raw text. auto: raw if the spacing is known.")
    ] = Tokens.auto,
    labels: Annotated[str, _scoring_option(help="Score only these labels: PER,ORG")] = "",
    rename: Annotated[str, _scoring_option(help="Map predicted labels: PERSON=PER,GPE=LOC")] = "",
    train: Annotated[
        str | None, _scoring_option(help="Training data, to score seen and unseen entities.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Score a pipeline: precision, recall and F1 with intervals, error types, and speed.

    On questions, it reports the exact match and F1 of an answerer or a Hugging Face model.
    """
    from ..corpus.input_file import Notes
    from ..corpus.questions import read_questions
    from ..corpus.summary import MAX_PRINTED_LOCATIONS, format_notes, format_table
    from ..evaluation import tables
    from ..evaluation.analysis import ScoringOptions
    from ..evaluation.answers import evaluate_answers, format_answer_rows
    from ..evaluation.data import read_gold
    from ..evaluation.error_list import format_suspects
    from ..evaluation.evaluate import evaluate_pipeline, get_read_options
    from ..evaluation.report import write_report
    from ..evaluation.suspects import rank_errors, serialize_suspects
    from ..pipelines import Pipeline
    from ..runtime.calibration import hash_entity_name

    if questions := read_questions(Path(data)):
        if report or against or parse_optional(tokens) or labels or rename or train:
            raise UserError("Questions take only the options --output, --predictions and --device.")
        check_outputs([output, predictions], [Path(data), *list_pipeline_files(model)])
        pipeline = Pipeline.load(model, device, for_questions=True)
        always = all(question.answers for question in questions)
        scores, answers = evaluate_answers(pipeline, questions, Path(data), always=always)
        console.print(f"{model} on {data}\n{format_table(list(format_answer_rows(scores)))}")
        if always:
            console.print("Every question has an answer, so the model had to predict one.")
        speed = scores["questions_per_second"]
        console.print(f"Speed: {speed:,.1f} questions/s on {pipeline.device}.")
        _write_json("Scores", scores, output)
        _write_json("Predictions", answers, predictions)
        return
    notes: Notes = {}
    pipeline = Pipeline.load(model, device)
    read_options = get_read_options(pipeline.nlp)
    corpus, *others = read_gold(data, "test", ASSETS_DIRECTORY, notes, read_options)
    training = read_gold(train, "train", ASSETS_DIRECTORY, {}, read_options)[:1] if train else []
    baseline = Pipeline.load(against, device) if against else None
    inputs = [gold.path for gold in (corpus, *others, *training)]
    inputs += [file for name in (data, train) if name for file in _list_corpus_files(name)]
    for loaded in filter(None, (pipeline, baseline)):
        inputs += list_pipeline_files(loaded.nlp.path)
    check_outputs([output, report, predictions], inputs)
    hashes = set(map(hash_entity_name, training[0].list_entities())) if training else None
    label_map = _parse_label_map(rename)
    options = ScoringOptions(parse_optional(tokens), split_commas(labels), label_map, hashes)
    for line in format_notes(notes, MAX_PRINTED_LOCATIONS):
        console.print(line)
    evaluation = evaluate_pipeline(pipeline, corpus, options, baseline)
    scores = evaluation.scores
    if others:
        scores["also"] = {
            other.name: evaluate_pipeline(pipeline, other, options, baseline).scores
            for other in others
        }
    console.print(f"{model} on {tables.format_title(scores)}")
    for text in (*map(format_table, tables.build_tables(scores)), *tables.format_remarks(scores)):
        console.print(text)
    errors = []
    if "analysis" in scores:
        errors = rank_errors(evaluation.predictions, evaluation.matching, label_map)
        scores["analysis"]["suspects"] = serialize_suspects(errors)
    for line in format_suspects(evaluation, errors):
        console.print(line)
    _write_json("Scores", scores, output)
    if predictions:
        evaluation.write_predictions(predictions)
        console.print(f"Predictions: {predictions}")
    if report:
        write_report(evaluation, errors, report)
        console.print(f"Report: {report}")


def score(
    file: Annotated[
        str, typer.Argument(help="Lines that end in a gold and a predicted tag. -: standard input.")
    ] = "-",
    delimiter: Annotated[
        str | None,
        typer.Option("-d", "--delimiter", help="A character or a regex. Default: spaces or tabs."),
    ] = None,
    raw: Annotated[bool, typer.Option("-r", "--raw", help="Treat each tag as a chunk.")] = False,
    outside: Annotated[str, typer.Option("-o", "--outside", help="Tag outside any chunk.")] = "O",
    latex: Annotated[bool, typer.Option("-l", "--latex", help="Print a LaTeX table.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print conlleval's report for a file of gold and predicted tags."""
    if file == "-" and sys.stdin.isatty():
        raise UserError("Give a file of gold and predicted tags, or pipe one to standard input.")
    content = sys.stdin.buffer.read() if file == "-" else read_bytes(Path(file))
    name = "Standard input" if file == "-" else file
    counts = conlleval.count_chunks(content, name, delimiter, raw, outside)
    if as_json:
        print(json.dumps(conlleval.to_dict(counts), indent=2))
    else:
        format_report = conlleval.format_latex if latex else conlleval.format_text
        sys.stdout.buffer.write(format_report(counts))


def _write_json(title: str, value: Any, path: Path | None) -> None:
    if path:
        with stage_output(path) as staged:
            staged.write_text(json.dumps(value, indent=2, default=float), encoding="utf-8")
        console.print(f"{title}: {path}")


def _parse_label_map(text: str) -> dict[str, str]:
    pairs = [[label.strip() for label in item.split("=")] for item in split_commas(text)]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise UserError(f"Cannot parse --rename {text}. Use the form PERSON=PER,GPE=LOC.")
    return {pair[0]: pair[1] for pair in pairs}


def _list_corpus_files(corpus: str) -> list[Path]:
    """Return the files of `corpus`, including the splits that are not scored."""
    from ..corpus import sources
    from ..corpus.mixture import is_mixture_split

    if is_mixture_split(Path(corpus)):
        return list_files(Path(corpus))
    return sources.require_corpus(corpus, ASSETS_DIRECTORY).list_inputs()
