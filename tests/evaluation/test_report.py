import json
from pathlib import Path

import pytest


@pytest.fixture
def report(cli, browser):
    """A function that writes and opens a report. The page must log and request nothing."""
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda value: events.append(value))

    def report(*arguments):
        cli("evaluate", *arguments, "--report", "report.html", "--output", "scores.json")
        page.goto(Path("report.html").resolve().as_uri())
        return page, json.loads(Path("scores.json").read_text())["analysis"]

    yield report
    page.close()
    assert set(events) == {Path("report.html").resolve().as_uri()}


def test_report_shows_scores_charts_and_filterable_errors(report, model, corpus):
    page, analysis = report(model, corpus / "test.spacy")
    assert f"{100 * analysis['all']['f']:.2f}" in page.inner_text("tr.all >> nth=0")
    diagonal = page.locator("#confusion td.correct").all_inner_texts()
    assert [int(n or 0) for n in diagonal] == [
        row["correct"] for row in analysis["labels"].values()
    ]
    charts = [page.locator("svg").nth(i) for i in range(3)]
    assert len(charts[0].locator("polyline").get_attribute("points").split()) > 50
    assert charts[1].locator("circle").count() >= 3
    assert charts[2].locator("circle").count() == len(analysis["calibration"]["bins"])

    rows = page.locator("#errors tbody tr")
    while page.is_visible("#more"):
        page.click("#more")
    assert (error_count := rows.count()) == sum(analysis["errors"].values())
    assert page.locator(".score").count() == error_count - analysis["errors"]["missed"]
    page.select_option("[name=kind]", label="check annotation")
    documents = [f"document {suspect['document']}" for suspect in analysis["suspects"]]
    assert rows.locator("small:has-text('document')").all_inner_texts() == documents
    assert 0 < page.locator(".suspect").count() == len(documents)
    for kind, count in analysis["errors"].items():
        page.select_option("[name=kind]", kind)
        assert page.inner_text("output").startswith(f"{count} of")
    page.select_option("[name=kind]", "")
    page.select_option("[name=label]", "LOC")
    assert 0 < rows.count() < error_count
    assert all("LOC" in row.locator(".involved small").all_inner_texts() for row in rows.all())


def test_corpus_text_and_labels_are_escaped(report, save_ruler):
    label = '"><i>&amp;'
    text = "😀 </script><img src=x onerror=alert(1)> {{7*7}} Ada Lee & Oslo"
    record = {"text": text, "label": [[text.index("Ada"), text.index(" &"), label]]}
    Path("gold.jsonl").write_text(json.dumps(record))
    page, _ = report(save_ruler("&lt;rules", {"Lee": "PER"}), "gold.jsonl")
    page.select_option("[name=label]", label)
    assert page.inner_text("td.gold") == text.replace("Lee", f"Lee{label}")
    assert page.inner_text("td.predicted .involved") == "LeePER"
    assert page.locator("img, i, b").count() == 0
    page.fill("[name=text]", "bergen")
    assert page.inner_text("output") == "0 of 1"


@pytest.fixture
def long_report(report, save_ruler):
    """A report with 250 missed entities: 150 with the label PER and 100 with LOC."""
    records = [
        {"text": f"Ada met Lee on day {i}.", "label": [[0, 3, "PER" if i < 150 else "LOC"]]}
        for i in range(250)
    ]
    Path("gold.jsonl").write_text("\n".join(map(json.dumps, records)))
    return report(save_ruler("rules", {"Oslo": "LOC"}), "gold.jsonl")[0]


def test_filters_and_list_are_restored_after_back(long_report):
    page = long_report
    page.select_option("[name=label]", "PER")
    page.fill("[name=text]", "day")
    page.click("#more")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("[name=label]"), page.input_value("[name=text]")) == ("PER", "day")
    assert page.inner_text("output") == "150 of 250"
    assert page.locator("#errors tbody tr").count() == 150


def test_filter_change_scrolls_to_the_first_result(long_report):
    page = long_report
    for query in ("day", "day 249"):
        page.locator("#errors tbody tr").last.scroll_into_view_if_needed()
        page.fill("[name=text]", query)
        filters = page.locator("#filters").bounding_box()
        first_row = page.locator("#errors tbody tr").first.bounding_box()
        assert filters["y"] == pytest.approx(0, abs=1)
        assert filters["height"] <= first_row["y"] < 200
    page.fill("[name=text]", "no such text")
    assert page.is_visible("text=No error matches")


def test_report_fits_a_narrow_viewport(long_report):
    page = long_report
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator(".scores").first.bounding_box()["width"] <= 375 - 2 * 16
    gold, predicted = (
        page.locator(cell).first.bounding_box() for cell in ("td.gold", "td.predicted")
    )
    assert gold["width"] == predicted["width"] > 300
    assert gold["y"] < predicted["y"]
