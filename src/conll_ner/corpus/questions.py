"""Reads SQuAD's JSON, version 1.1 or 2.0."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from ..runtime.errors import quote_value
from ..runtime.tokenization.characters import is_blank
from .input_file import InputFile, describe_validation_error
from .records.text import read_text


class Question(NamedTuple):
    id: str
    context: str
    text: str
    answers: list[str]  # empty if the context has no answer


class _Answer(BaseModel):
    text: str


class _Question(BaseModel):
    id: str | int
    question: str
    answers: list[_Answer]
    is_impossible: bool = False


class _Paragraph(BaseModel):
    context: str
    qas: list[_Question]


class _Article(BaseModel):
    paragraphs: list[_Paragraph]


class _Dataset(BaseModel):
    data: list[_Article]


def read_questions(path: Path) -> list[Question] | None:
    """Return the questions in `path`, or None if it is another kind of file."""
    if not (path.is_file() and ".json" in map(str.lower, path.suffixes)):
        return None
    file, text = InputFile(path), read_text(path)
    if not text.strip():
        raise file.create_error(None, "it is empty.")
    if not re.search(r'"qas"\s*:', text):
        return None
    try:
        articles = _Dataset.model_validate(json.loads(text)).data
    except json.JSONDecodeError as error:
        raise file.create_error(error.lineno, f"this is not JSON: {error.msg}.") from error
    except RecursionError as error:
        raise file.create_error(None, "this JSON is nested too deeply.") from error
    except ValidationError as error:
        cause = describe_validation_error(error)
        raise file.create_error(None, f"at {cause}. Use SQuAD's schema.") from error
    questions: dict[str, Question] = {}
    for paragraph in (paragraph for article in articles for paragraph in article.paragraphs):
        for item in paragraph.qas:
            if (key := str(item.id)) in questions or is_blank(item.question):
                problem = "occurs twice. Give each a unique id" if key in questions else "is empty"
                raise file.create_error(None, f"the question {quote_value(item.id)} {problem}.")
            file.check_text(None, paragraph.context + item.question)
            answers = [answer.text for answer in item.answers if not item.is_impossible]
            questions[key] = Question(key, paragraph.context, item.question, answers)
    if not questions:
        raise file.create_error(None, "it has no questions.")
    return list(questions.values())
