"""Writes the evaluation report: one self-contained HTML file."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..files import stage_output
from . import tables
from .charts import build_calibration_chart, build_training_charts
from .error_list import list_errors
from .evaluate import Evaluation
from .matching import ERROR_KINDS
from .suspects import RankedError

_MAX_CONFUSION_LABELS = 70


def write_report(evaluation: Evaluation, errors: list[RankedError], path: Path) -> None:
    """Write the scores and charts of `evaluation`, and its `errors`, to `path`."""
    predictions, scores, _ = evaluation
    analysis = scores.get("analysis", {})
    rows = sorted(analysis.get("labels", {}).items(), key=lambda item: -item[1]["gold"])
    loader = FileSystemLoader(Path(__file__).with_name("page"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    html = environment.get_template("report.html").render(
        model=predictions.pipeline.name,
        title=tables.format_title(scores),
        tables=tables.build_tables(scores),
        remarks=tables.format_remarks(scores),
        analysis=analysis,
        confusion_labels=dict(sorted(rows[:_MAX_CONFUSION_LABELS])),
        training=build_training_charts(predictions.pipeline.nlp.meta.get("training", {})),
        calibration=build_calibration_chart(analysis.get("calibration")),
        errors=list_errors(evaluation, errors),
        suspect_count=sum(error.is_suspect for error in errors),
        kinds=ERROR_KINDS,
    )
    with stage_output(path) as staged:
        staged.write_text(html, encoding="utf-8")
