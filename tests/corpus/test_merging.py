import json
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conll_ner.runtime.errors import UserError

TEXT = "Ada Lee left Oslo Bank today"
WORDS = TEXT.split()
ADA, ADA_LEE, LEE = (0, 3, "PER"), (0, 7, "PER"), (4, 7, "PER")
OSLO, OSLO_BANK, TODAY = (13, 17, "LOC"), (13, 22, "ORG"), (23, 28, "DATE")


def to_jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def build_doccano(spans, text=TEXT):
    return {"id": 1, "text": text, "label": spans, "Comments": []}


def build_prodigy(spans, **fields):
    items = [{"start": start, "end": end, "label": label} for start, end, label in spans]
    return {"text": TEXT, "_input_hash": 7, "spans": items, "answer": "accept", **fields}


def build_task(*all_spans):
    annotations = [
        {
            "completed_by": user,
            "updated_at": f"2026-01-0{user}T10:00:00Z",
            "result": [{"value": {"start": s, "end": e, "labels": [x]}} for s, e, x in spans],
        }
        for user, spans in enumerate(all_spans, start=1)
    ]
    return {"data": {"text": TEXT}, "annotations": annotations[::-1]}


def read_members(reader, *all_spans, **options):
    """Each member has also used every label in another text."""
    other = build_doccano([(0, 1, "PER"), (2, 3, "LOC"), (4, 5, "ORG"), (6, 7, "DATE")], "a b c d")
    files = {f"{i}.jsonl": to_jsonl(build_doccano(s), other) for i, s in enumerate(all_spans)}
    return reader.read_files(files, **options)[:-1]


def describe(articles):
    """Return the entities and the unannotated words of the only text in `articles`."""
    ((sentence,),) = articles
    entities = [" ".join(sentence.words[start:end]) for start, end, _ in sorted(sentence.entities)]
    return entities, [sentence.words[i] for i in sentence.unknown]


@pytest.mark.parametrize(
    ("all_spans", "entities", "unknown"),
    [
        ([[], [ADA_LEE], []], ["Ada Lee"], []),
        ([[ADA_LEE, OSLO], [ADA_LEE]], ["Ada Lee", "Oslo"], []),
        ([[ADA_LEE, OSLO], [ADA_LEE], [ADA_LEE]], ["Ada Lee"], []),
        ([[ADA, TODAY], [ADA_LEE, TODAY]], ["today"], ["Ada", "Lee"]),
        ([[ADA], [ADA], [ADA_LEE]], ["Ada"], []),
        ([[ADA], [LEE], [ADA_LEE]], [], ["Ada", "Lee"]),
        ([[OSLO, TODAY], [(13, 17, "ORG"), TODAY]], ["today"], ["Oslo"]),
    ],
)
def test_members_vote_on_each_span(reader, all_spans, entities, unknown):
    assert describe(read_members(reader, *all_spans)) == (entities, unknown)


def test_an_annotator_abstains_on_a_label_that_they_never_use(reader):
    files = {f"{s[2]}.jsonl": to_jsonl(build_doccano([s])) for s in (ADA_LEE, OSLO, TODAY)}
    assert describe(reader.read_files(files)) == (["Ada Lee", "Oslo", "today"], [])
    assert not reader.get_note_lines("Conflict")


def test_nested_spans_do_not_compete(reader):
    articles = read_members(reader, [OSLO_BANK, OSLO], [OSLO_BANK], nested=True)
    assert describe(articles) == (["Oslo", "Oslo Bank"], [])


@pytest.mark.parametrize(
    ("all_spans", "options", "entities"),
    [
        ([[ADA, OSLO], [ADA_LEE]], {}, ["Ada Lee"]),
        ([[ADA], [ADA], [ADA_LEE]], {}, ["Ada"]),
        ([[ADA], [ADA], [ADA_LEE]], {"conflicts": "latest"}, ["Ada Lee"]),
    ],
)
def test_the_latest_annotation_decides_a_tie(reader, all_spans, options, entities):
    articles = reader.read(to_jsonl(build_task(*all_spans)), "a.json", **options)
    assert describe(articles) == (entities, [])


def test_conflicts_can_be_refused(reader):
    with pytest.raises(UserError, match=r"line 1: .* disagree on 'Oslo' \(LOC\), marked by 1 of 2"):
        read_members(reader, [ADA, OSLO], [ADA], conflicts="refuse")


@pytest.mark.parametrize(
    ("records", "entities", "unknown"),
    [
        ([build_prodigy([ADA]), build_prodigy([]), build_prodigy([OSLO])], ["Ada", "Oslo"], []),
        ([build_prodigy([ADA]), build_prodigy([ADA])], ["Ada"], []),
        ([build_prodigy([ADA, OSLO]), build_prodigy([ADA_LEE])], ["Ada Lee", "Oslo"], []),
        (
            [build_prodigy([ADA, OSLO]), build_prodigy([OSLO], _view_id="ner", answer="reject")],
            ["Ada"],
            [],
        ),
        (
            [build_prodigy([span], _view_id="ner") for span in (ADA_LEE, OSLO_BANK)],
            ["Ada Lee", "Oslo Bank"],
            ["left", "today"],
        ),
        (
            [
                {
                    "text": TEXT,
                    "spans": [{"start": s, "end": e, "label": x, "rank": 0}],
                    "answer": a,
                }
                for (s, e, x), a in ((ADA_LEE, "accept"), (OSLO, "reject"))
            ],
            ["Ada Lee"],
            ["left", "Oslo", "Bank", "today"],
        ),
        (
            [build_prodigy([LEE], _view_id="review"), build_prodigy([ADA], _session_id="kim")],
            ["Lee"],
            [],
        ),
        (
            [build_prodigy([s], _session_id=s[2]) for s in (ADA, OSLO, TODAY)],
            ["Ada", "Oslo", "today"],
            [],
        ),
    ],
)
def test_prodigys_passes_form_one_document(reader, records, entities, unknown):
    assert describe(reader.read(to_jsonl(*records), "a.jsonl")) == (entities, unknown)


@pytest.mark.parametrize(
    ("first_passes", "last_passes", "options", "unknown"),
    [
        ([[ADA], [OSLO]], [[ADA]], {}, ["left"]),
        ([[ADA], [OSLO]], [[ADA], [ADA]], {}, ["left"]),
        ([[ADA], [OSLO]], [[ADA], []], {}, []),
        ([[ADA], [OSLO]], [[ADA]], {"empty": "keep"}, []),
        ([[ADA], [ADA, OSLO]], [[ADA]], {}, []),
        ([[OSLO], [OSLO_BANK]], [[ADA]], {"overlaps": "longest"}, []),
    ],
)
def test_a_text_that_lacks_a_labels_pass_has_no_outside_tokens(
    reader, first_passes, last_passes, options, unknown
):
    records = [build_prodigy(spans) for spans in first_passes]
    records += [build_prodigy(spans, text="Kim left") for spans in last_passes]
    first, last = reader.read(to_jsonl(*records), "a.jsonl", **options)
    assert describe([first])[1] == []
    assert describe([last]) == (["Kim"], unknown)
    assert bool(reader.get_note_lines("lacks a pass")) == bool(unknown)


def test_an_invalid_pass_omits_its_whole_text(reader):
    other = {"text": "Kim", "spans": [[0, 3, "PER"]]}
    for span in ((13, 99, "LOC"), (13, None, "LOC")):
        content = to_jsonl(build_prodigy([ADA]), build_prodigy([span]), other)
        assert reader.read_entities(content, "a.jsonl", skip_invalid=True) == [("Kim", "PER")]


@pytest.mark.parametrize(
    ("record", "counts"),
    [
        (build_doccano([], "Rain"), [1, 2, 1]),
        ({"text": "Rain"}, [1, 2, 1]),
        ({"text": "Rain", "spans": None}, [1, 2, 1]),
        ({"content": "Rain", "annotation": None}, [1, 2, 1]),
        ({"text": "Rain", "_input_hash": 3}, [1, 2, 1]),
        ({"id": 2, "text": "Rain", "annotations": [], "meta": {}}, [1, 2, 1]),
        ({"text": "Rain", "entities": []}, [2, 2, 1]),
        ({"text": "Rain", "answer": "accept"}, [2, 2, 2]),
        ({"text": "Rain", "labels": [], "annotation_approver": "kim"}, [2, 2, 2]),
        ({"text": "Rain", "answer": "accept", "_view_id": "classification"}, [1, 1, 1]),
    ],
)
def test_a_text_without_spans_is_kept_unless_it_may_be_unannotated(reader, record, counts):
    content = to_jsonl(build_doccano([ADA]), record)
    assert [len(reader.read(content, "a.jsonl", empty=e)) for e in (None, "keep", "skip")] == counts


@st.composite
def disjoint_spans(draw):
    indices = sorted(draw(st.sets(st.integers(0, len(WORDS)), min_size=2)))
    starts = [TEXT.index(word) for word in WORDS] + [len(TEXT) + 1]
    pairs = zip(indices[::2], indices[1::2], strict=False)
    return [(starts[a], starts[b] - 1, draw(st.sampled_from(["PER", "LOC"]))) for a, b in pairs]


def get_offsets(articles):
    ((sentence,),) = articles
    starts = [TEXT.index(word) for word in sentence.words] + [len(TEXT) + 1]
    return {(starts[a], starts[b] - 1, label) for a, b, label in sentence.entities}


@settings(max_examples=40)
@given(st.lists(disjoint_spans(), min_size=2, max_size=5), st.randoms())
def test_a_vote_follows_majorities_in_any_order_and_reports_pairwise_f1(reader, all_spans, random):
    articles = read_members(reader, *all_spans)
    merged = get_offsets(articles)
    support = {s: sum(s in spans for spans in all_spans) for spans in all_spans for s in spans}
    assert {s for s, count in support.items() if 2 * count > len(all_spans)} <= merged
    assert merged <= {s for s, count in support.items() if 2 * count >= len(all_spans)}
    assert len(reader.get_note_lines("Conflict")) == sum(
        n < len(all_spans) for n in support.values()
    )
    pairs = list(combinations([{s for s in x if s[2] == "PER"} | {None} for x in all_spans], 2))
    f1 = sum(2 * len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    assert any(f"on PER: F1 {f1:.1%}" in message for message in reader.notes)
    random.shuffle(shuffled := [*all_spans, []])
    assert describe(read_members(reader, *shuffled)) == describe(articles)


@settings(max_examples=30)
@given(disjoint_spans(), st.randoms())
def test_any_division_into_passes_gives_the_same_spans(reader, spans, random):
    passes = [[], [], []]
    for span in spans:
        random.choice(passes).append(span)
    assert get_offsets(reader.read(to_jsonl(*map(build_prodigy, passes)), "a.jsonl")) == set(spans)
