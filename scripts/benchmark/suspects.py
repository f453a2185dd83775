"""Checks the annotations that `evaluate` lists as likely wrong against a corrected corpus."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from conll_ner.evaluation.data import read_gold
from conll_ner.evaluation.evaluate import evaluate_pipeline
from conll_ner.evaluation.matching import Mismatch
from conll_ner.evaluation.suspects import rank_errors
from conll_ner.pipelines import Pipeline
from conll_ner.runtime.errors import UserError

from .table import Table


def score_suspects(
    model: Annotated[str, Argument(help="A pipeline.")],
    original: Annotated[str, Argument(help="An annotated file, such as eng.testb.")],
    corrected: Annotated[str, Argument(help="The same tokens with corrections, such as CoNLL++.")],
) -> None:
    """Report how many of the likely wrong annotations in ORIGINAL are changed in CORRECTED."""
    pipeline = Pipeline.load(model, "cpu")
    corpora = [read_gold(path, "test", Path(), {})[0] for path in (original, corrected)]
    before, after = (corpus.load_references(pipeline.nlp, None) for corpus in corpora)
    if [doc.text for doc in before] != [doc.text for doc in after]:
        raise UserError(f"{original} and {corrected} have different tokens. Give one corpus twice.")
    predictions, _, matching = evaluate_pipeline(pipeline, corpora[0])
    errors = rank_errors(predictions, matching, {})

    def check_error(mismatch: Mismatch) -> tuple[bool, bool]:
        """Return whether its annotation was changed, and whether to the predicted entities."""
        index = mismatch.entities[0].doc_index
        start, end = min(e.start for e in mismatch.entities), max(e.end for e in mismatch.entities)
        old, new = (
            {
                (e.start_char, e.end_char, e.label_)
                for e in doc.ents
                if start < e.end_char and e.start_char < end
            }
            for doc in (before[index], after[index])
        )
        return old != new, new == {entity[1:4] for entity in mismatch.predicted}

    by_score = sorted(
        errors, key=lambda e: -max((x.score or 0 for x in e.mismatch.predicted), default=0)
    )
    suspects = [error for error in errors if error.is_suspect]
    lists = {"Suspects": suspects, "Highest scores": by_score[: len(suspects)], "All": errors}
    table = Table("Errors")
    for name, selected in lists.items():
        outcomes = [check_error(error.mismatch) for error in selected]
        changed_count, equal_count = (sum(each[i] for each in outcomes) for i in range(2))
        cells = {"Count": len(selected), "Corrected": changed_count, "As predicted": equal_count}
        table.add_cells(name, {column: str(value) for column, value in cells.items()})
    print(table)
