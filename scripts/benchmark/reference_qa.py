"""The baseline of `answerer`: the windowing and decoding of transformers' QA examples."""

from collections.abc import Callable, Sequence
from itertools import batched, product
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

WINDOW_LENGTH, STRIDE, TOP_K, MAX_ANSWER_LENGTH, BATCH_SIZE = 384, 128, 20, 30, 8
BARE_WINDOW_LENGTH = 256


class ReferenceQa:
    """For a fair comparison, it sorts windows by length and pads each batch dynamically."""

    def __init__(self, name: str) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForQuestionAnswering.from_pretrained(name).eval()

    def __call__(self, questions: Sequence[str], contexts: Sequence[str]) -> list[str]:
        """Return the best answer to each of `questions` in its context."""
        windows = self._tokenizer(
            list(questions),
            list(contexts),
            truncation="only_second",
            max_length=WINDOW_LENGTH,
            stride=STRIDE,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        best = [(-float("inf"), "")] * len(questions)
        order = sorted(range(len(windows.input_ids)), key=lambda i: len(windows.input_ids[i]))
        for batch in batched(order, BATCH_SIZE):
            rows = [{k: windows[k][i] for k in self._tokenizer.model_input_names} for i in batch]
            with torch.inference_mode():
                output = self._model(**self._tokenizer.pad(rows, return_tensors="pt"))
            for i, starts, ends in zip(batch, output.start_logits, output.end_logits, strict=True):
                sample, offsets = windows.overflow_to_sample_mapping[i], windows.offset_mapping[i]
                allowed = {j for j, sequence in enumerate(windows.sequence_ids(i)) if sequence == 1}
                spans = product(_select_top(starts, allowed), _select_top(ends, allowed))
                for (start, start_logit), (end, end_logit) in spans:
                    score = start_logit + end_logit
                    if 0 <= end - start < MAX_ANSWER_LENGTH and score > best[sample][0]:
                        best[sample] = score, contexts[sample][offsets[start][0] : offsets[end][1]]
        return [text for _, text in best]

    def prepare_bare_pass(self, texts: Sequence[str]) -> Callable[[], object]:
        """Return a task that only runs the model on `texts`, without padding or overlap."""
        ids = self._tokenizer("\n".join(texts), verbose=False, return_tensors="pt").input_ids[0]
        *windows, remainder = ids.split(BARE_WINDOW_LENGTH)
        batches = [*map(torch.stack, batched(windows, BATCH_SIZE)), remainder[None]]
        return torch.inference_mode()(lambda: [self._model(batch) for batch in batches])


def _select_top(logits: torch.Tensor, allowed: set[int]) -> list[tuple[int, float]]:
    values, indices = (top.tolist() for top in logits.topk(min(TOP_K, len(logits))))
    return [(i, value) for i, value in zip(indices, values, strict=True) if i in allowed]
