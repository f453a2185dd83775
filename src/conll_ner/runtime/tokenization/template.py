"""The special tokens that a model expects around a window, and after its prompt."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import tokenizers

_OPENING, _PROMPT, _SEPARATOR, _TEXT, _CLOSING = range(5)


class WindowOutput(NamedTuple):
    """The network's output for a window that has a prompt, with a row for each subword."""

    prompt: Any
    text: Any
    summary: Any  # the row of the classification token


class Template(NamedTuple):
    """A model's input is `opening`, the prompt, `separator`, the text and `closing`."""

    opening: list[int]
    separator: list[int]
    closing: list[int]
    type_ids: Sequence[list[int]] = ()  # of each of the five parts

    @classmethod
    def from_encoding(cls, encoding: tokenizers.Encoding) -> Self:
        """Infer the template from the `encoding` of any text, or of any prompt and text."""
        ids: list[list[int]] = [[] for _ in range(5)]
        type_ids: list[list[int]] = [[] for _ in range(5)]
        part = _OPENING
        for index, sequence in enumerate(encoding.sequence_ids):
            if sequence is not None:
                part = _TEXT if sequence == encoding.n_sequences - 1 else _PROMPT
            elif part in (_PROMPT, _TEXT):
                part += 1
            ids[part].append(encoding.ids[index])
            type_ids[part].append(encoding.type_ids[index])
        return cls(ids[_OPENING], ids[_SEPARATOR], ids[_CLOSING], type_ids)

    @property
    def special_count(self) -> int:
        """The number of special tokens in a window."""
        return len(self.opening) + len(self.separator) + len(self.closing)

    def get_type_ids(self, prompt_length: int, text_length: int) -> list[int]:
        """Return the token type IDs of a window whose prompt and text have these lengths."""
        opening, prompt, separator, text, closing = self.type_ids
        return opening + prompt[:1] * prompt_length + separator + text[:1] * text_length + closing

    def split_output(self, rows: Any, prompt_length: int) -> WindowOutput:
        """Split the `rows` of one window whose prompt has `prompt_length` subwords."""
        prompt_end = len(self.opening) + prompt_length
        prompt = rows[len(self.opening) : prompt_end]
        text = rows[prompt_end + len(self.separator) : len(rows) - len(self.closing)]
        return WindowOutput(prompt, text, summary=rows[0 if self.opening else -1])
