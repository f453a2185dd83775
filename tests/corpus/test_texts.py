import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conll_ner.corpus import texts as texts_module
from conll_ner.corpus.texts import read_texts
from conll_ner.runtime.errors import UserError


def test_a_directory_gives_each_text_once_however_its_files_were_saved(tmp_path):
    lines = '\ufeff{"text": "One\\r\\ntwo", "id": 1}\r\n\r\n{"text": " "}\r\n{"text": "Zoë\u2028"}'
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (tmp_path / "b.TXT").write_bytes("\ufeffOne\r\ntwo\r\n".encode())
    (tmp_path / "c.txt").write_text("Three")
    (tmp_path / "._c.txt").write_bytes(b"\0\5")
    (tmp_path / "README.md").write_text("Not this")
    assert read_texts([tmp_path]) == ["One\ntwo", "Zoë", "Three"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": "b"', "a.jsonl, line 2: this is not JSON"),
        ("a.jsonl", b'{"body": "a"}', "line 1: there is no 'text' among"),
        ("a.jsonl", b'{"text": null}', "line 1: 'text' is null"),
        ("a.jsonl", b'{"text": "\\ud83d"}', "line 1: its text has .* unpaired surrogate"),
        ("a.jsonl", b"[1]", "line 1: this is not an object"),
        ("a.txt", b"a\nZo\xeb", "line 2: this is not UTF-8"),
        ("a.txt", "ab".encode("utf-16-le"), "not UTF-8"),
        ("a.txt.gz", gzip.compress(b"abc" * 99)[:20], "cannot read"),
        ("a.conll", b"text\na", "names no known format"),
        ("a.txt", b" \n", "There is no text"),
        ("a.txt", b"a b c d e f", "too much text"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_bad_input_is_named(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(texts_module, "MAX_WORD_COUNT", 5)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_texts([tmp_path / name])


@settings(max_examples=20)
@given(st.integers(1, 8000), st.sampled_from(["\n", " ", ""]))
def test_a_long_text_is_split_without_loss(tmp_path_factory, count, between):
    text, file = between.join(f"w{i}" for i in range(count)), tmp_path_factory.mktemp("t") / "a.txt"
    file.write_text(text)
    parts = read_texts([file])
    assert between.join(parts) == text
    assert max(map(len, parts)) <= 10_000
    assert len(parts) <= len(text) // 9_990 + 1
