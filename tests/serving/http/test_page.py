import pytest
from playwright.sync_api import expect

from conll_ner.runtime.components.open_ner import OPEN_NER_DEFAULTS

TEXT = "😀👩‍👩‍👧 Ada Okafor left <img src=x onerror=alert(1)> Siemens for New York."

expect.set_options(timeout=60_000)


@pytest.fixture
def page(url, browser):
    """The server's page. It must raise no error and request nothing from another origin."""
    page, events = browser.new_page(), []
    page.on("request", lambda r: r.url.startswith((url, "data:")) or events.append(r.url))
    for event_name in ("pageerror", "dialog"):
        page.on(event_name, lambda event: events.append(event))
    page.goto(url)
    yield page
    page.close()
    assert not events


def get_marked_texts(page, container="#marked"):
    """Return the text of each mark, without badges."""
    return page.locator(f"{container} mark").evaluate_all(
        """marks => marks.map(mark => {
            const copy = mark.cloneNode(true);
            copy.querySelectorAll("small").forEach(badge => badge.remove());
            return copy.textContent;
        })"""
    )


def type_text(page, text):
    expect(page.get_by_label("Text Ctrl+Enter")).to_be_focused()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text(text)


def find_entities(page):
    page.get_by_role("button", name="Find entities").click()
    expect(page.locator("#status")).not_to_contain_text("Working")
    return page.inner_text("#status")


def show_spans(page, text, *spans):
    """Show `text` with a mocked response. Each span is (substring, label, score)."""
    entities = [
        {"start": text.index(part), "end": text.index(part) + len(part), "text": part}
        | {"label": label, "score": score}
        for part, label, score in spans
    ]
    page.route("**/entities", lambda route: route.fulfill(json={"results": [{"ents": entities}]}))
    page.fill("#text", text)
    find_entities(page)


def test_entities_are_marked_using_only_the_keyboard(page, predict_directly):
    expected = predict_directly(TEXT)
    type_text(page, TEXT)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_have_text(f"{len(expected)} entities.")
    assert get_marked_texts(page) == [entity["text"] for entity in expected]
    label, score = page.inner_text("mark small >> nth=0").split()
    assert (label, float(score)) == ("PER", pytest.approx(expected[0]["score"].expected, abs=0.011))
    assert "<img src=x" in page.inner_text("#marked")
    assert page.locator("img").count() == 0
    for key in ("Tab", "Tab", "End", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    assert get_marked_texts(page) == [
        entity["text"] for entity in predict_directly(TEXT, threshold=0.98)
    ]


def test_labels_and_questions_give_results_that_edits_clear(page, predict_directly):
    labels = ["<i>drug</i>", "city", "job"]
    type_text(page, TEXT)
    page.keyboard.press("Tab")
    page.keyboard.type("<i>drug</i>; city, job,\n")
    expect(page.locator("#status")).to_contain_text("entit")
    page.get_by_label("Threshold").fill("0")
    cells = page.locator("#rows td").all_text_contents()
    expected = [(e["text"], e["label"]) for e in predict_directly(TEXT, labels, threshold=0)]
    assert list(zip(cells[::5], cells[1::5], strict=True)) == expected
    assert page.locator("mark small").count() == len(expected) > 0 == page.locator("i").count()

    question = next(q for q in ("Who?", "Where?", "What?") if predict_directly(TEXT, question=q))
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator("#answer-status")).to_contain_text("Answer:")
    assert get_marked_texts(page, "#answer") == [
        predict_directly(TEXT, question=question)[0]["text"]
    ]
    page.fill("#text", "Another text.")
    for selector in ("#status", "#marked", "#rows", "#answer-status", "#answer"):
        assert page.text_content(selector) == ""


def test_editing_the_text_aborts_a_pending_request(page):
    page.route("**/answers", lambda route: None)  # never responds
    page.get_by_label("Question").fill("Who?")
    with page.expect_request("**/answers"):
        page.keyboard.press("Enter")
    with page.expect_event("requestfailed"):
        page.fill("#text", "Another text.")
    assert page.text_content("#answer-status") == ""


def test_threshold_follows_the_default_only_until_the_user_sets_it(page):
    page.fill("#labels", "city")
    assert f"The threshold is now {OPEN_NER_DEFAULTS['threshold']:.2f}" in find_entities(page)
    page.get_by_label("Threshold").fill("0.75")
    for labels in ("", "drug"):
        page.fill("#labels", labels)
        assert "is now" not in find_entities(page)
        assert page.input_value("#threshold") == "0.75"


def test_the_pipelines_labels_are_listed_and_filter_the_entities(page):
    expect(page.locator("#pipeline-labels")).to_have_text("The pipeline finds LOC, MISC, ORG, PER.")
    page.fill("#text", TEXT)
    page.fill("#labels", "per")
    assert find_entities(page) == "1 entity."
    assert get_marked_texts(page) == ["Ada Okafor"]
    assert "person" in page.get_attribute("#marked mark", "title")


def test_eighteen_labels_have_distinct_colors(page):
    names = "abcdefghijklmnopqr"
    show_spans(page, " ".join(names), *((name, name.upper(), None) for name in names))
    script = "marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"
    assert len(set(page.locator("#marked mark").evaluate_all(script))) == 18


def test_badges_agree_with_the_threshold(page):
    scores = {"a": 0.8996, "b": 0.9, "c": 0.29, "d": 0.57, "e": 0.9999, "f": 1}
    show_spans(page, " ".join(scores), *((text, "X", score) for text, score in scores.items()))
    badges = [badge.removeprefix("X ") for badge in page.locator("mark small").all_inner_texts()]
    assert badges == ["0.89", "0.90", "0.29", "0.57", "0.99", "1.00"]
    for threshold in map(float, badges):
        page.get_by_label("Threshold").fill(f"{threshold:g}")
        expected = [t for t, badge in zip(scores, badges, strict=True) if float(badge) >= threshold]
        assert get_marked_texts(page) == expected
    assert page.inner_text("#status") == "1 entity, and 5 below the threshold."


def test_crossing_spans_are_marked_in_parts(page):
    spans = [("a b", "A", None), ("b c d", "B", None), ("b c", "C", None), ("d e", "D", None)]
    show_spans(page, "a b c d e", *spans)
    assert get_marked_texts(page) == ["a b", "b", "b", " c d", " c", "d", " e"]
    assert page.locator("mark small").all_inner_texts() == ["A", "C", "B", "D"]


def test_right_to_left_text_keeps_its_order_and_its_badges(page):
    text = "Ada met דוד, משה today.\nשלום Bob ושרה!"
    show_spans(page, text, *((name, "PER", 0.5) for name in ("דוד", "משה", "Bob", "שרה")))
    marks = page.locator("#marked mark")
    assert marks.evaluate_all("marks => marks.map(m => m.getClientRects().length)") == [1] * 4
    david, moshe, bob, sarah = (mark.bounding_box()["x"] for mark in marks.all())
    assert moshe < david
    assert sarah < bob  # the second line runs from right to left, unlike the first


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("a", ",".join(map(str, range(501))), "Labels: There are too many"),
        ("a", "a," + "b" * 300, "Labels: It is too long"),
        ("a " * 25_000, ",".join(map(str, range(500))), "Text: There are 1,250,000 characters"),
        (" ", "", "There is no text"),
    ],
    ids=range(4),
)
def test_errors_name_the_form_field(page, text, labels, expected):
    page.fill("#text", text)
    page.fill("#labels", labels)
    assert find_entities(page).startswith(expected)


def test_question_and_proxy_errors_are_shown(page):
    for question, expected in ((" ", "The question is empty"), ("a" * 5001, "Question: It is too")):
        page.get_by_label("Question").fill(question)
        page.keyboard.press("Enter")
        expect(page.locator("#answer-status")).to_contain_text(expected)
    page.route("**/entities", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    assert "HTTP status 502" in find_entities(page)


def test_api_documentation_needs_no_other_origin(page):
    page.get_by_role("link", name="API").click()
    expect(page.locator(".opblock-summary-path")).to_have_text(
        ["/entities", "/answers", "/labels", "/health"]
    )
