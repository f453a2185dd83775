"""The bodies of requests and responses, which also define their OpenAPI description."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ...corpus.limits import MAX_DOCUMENT_LENGTH
from ...runtime.prompts.labels import MAX_LABELS

MAX_BODY_BYTES = 8_000_000
MAX_JSON_VALUES = 10_000  # about five times those of the largest valid request
MAX_TEXTS = 1000
MAX_ANSWERS = 20
MAX_TEXT_COST = MAX_DOCUMENT_LENGTH
MAX_PROMPT_COST = 10_000_000

# A description or a question. The model's limit is lower, but is measured in subwords.
_Prompt = Annotated[str, Field(max_length=5000)]
# The response repeats a label for each of its entities.
_Label = Annotated[str, Field(max_length=250)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)  # rejects a misspelled field

    texts: list[str] = Field(
        max_length=MAX_TEXTS,
        fail_fast=True,
        description=f"Together at most {MAX_TEXT_COST:,} characters.",
    )


class EntitiesRequest(_Request):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"texts": ["Ada Okafor left Siemens for New York."]}]}
    )

    labels: (
        Annotated[list[_Label], Field(min_length=1, max_length=MAX_LABELS, fail_fast=True)]
        | Annotated[dict[_Label, _Prompt | None], Field(min_length=1, max_length=MAX_LABELS)]
        | None
    ) = Field(
        None,
        description="The labels to find: a list, or a mapping to descriptions. open_ner finds "
        "each label that has a description, or that the pipeline lacks.",
    )
    threshold: float | None = Field(None, ge=0, le=1, description="The minimum score of an entity.")


class AnswersRequest(_Request):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"texts": ["Ada Okafor left Siemens."], "question": "Who left Siemens?"}]
        }
    )

    question: _Prompt
    k: int = Field(1, ge=1, le=MAX_ANSWERS, description="The maximum number of answers per text.")


class Answer(BaseModel):
    start: int = Field(description="In Unicode code points, from 0.")
    end: int = Field(description="The offset after the last code point.")
    text: str
    score: float | None = Field(description="Null if the pipe does not predict scores.")


class Entity(Answer):
    label: str


class Entities(BaseModel):
    ents: list[Entity]


class Answers(BaseModel):
    answers: list[Answer] = Field(description="The best first. Empty if the text has none.")


class EntitiesResponse(BaseModel):
    results: list[Entities] = Field(description="One for each text.")


class AnswersResponse(BaseModel):
    results: list[Answers] = Field(description="One for each text.")


class LabelsResponse(BaseModel):
    labels: dict[str, str] = Field(description="Each label's description, which may be empty.")


class Health(BaseModel):
    status: str
    version: str
    waiting: int = Field(description="The number of queued requests.")


class ErrorResponse(BaseModel):
    detail: str
