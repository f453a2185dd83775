const PAGE_SIZE = 100;
const FILTER_NAMES = ["label", "kind", "text"];
const errors = JSON.parse(document.getElementById("error-data").textContent);
const section = document.getElementById("error-list");
const filters = document.getElementById("filters").elements;
const tableBody = document.querySelector("#errors tbody");
const moreButton = document.getElementById("more");
let matches = [];

// Strings become text nodes, never markup.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSegment([text, label, isInvolved]) {
  if (label === null) return text;
  const mark = createElement("mark", { className: isInvolved ? "involved" : "" }, text, createElement("small", { dir: "auto" }, label));
  if (/\p{L}/u.test(text)) mark.dir = "auto"; // report.css gives the label this direction
  return mark;
}

function createRow({ kind, score, isSuspect, document: documentNumber, gold, predicted }) {
  const header = createElement("th", { scope: "row" }, kind);
  if (score !== null) header.append(createElement("small", { className: "score" }, `score ${score.toFixed(4)}`));
  header.append(createElement("small", {}, `document ${documentNumber}`));
  if (isSuspect) header.append(createElement("small", { className: "suspect" }, "check annotation"));
  const cells = Object.entries({ gold, predicted }).map(([className, segments]) =>
    createElement("td", { className }, ...segments.map(createSegment)));
  return createElement("tr", {}, header, ...cells);
}

function showRows(rowCount) {
  for (const error of matches.slice(tableBody.rows.length, rowCount)) tableBody.append(createRow(error));
  moreButton.hidden = tableBody.rows.length === matches.length;
}

function applyFilters(rowCount) {
  const { label, kind, text, count } = filters;
  const query = text.value.trim().toLowerCase();
  matches = errors.filter((error) =>
    (!label.value || error.labels.includes(label.value))
    && (!kind.value || error.kind === kind.value || (kind.value === "suspect" && error.isSuspect))
    && error.gold.map(([part]) => part).join("").toLowerCase().includes(query));
  count.value = `${matches.length.toLocaleString("en")} of ${errors.length.toLocaleString("en")}`;
  document.getElementById("no-matches").hidden = matches.length > 0;
  tableBody.replaceChildren();
  showRows(rowCount);
}

// The state is kept in the history entry. A browser restores form fields by itself only after this
// script has run, and without an event, so the form has autocomplete="off".
function saveState() {
  const values = Object.fromEntries(FILTER_NAMES.map((name) => [name, filters[name].value]));
  history.replaceState({ values, rowCount: tableBody.rows.length }, "");
}

function restoreState() {
  const { values = {}, rowCount = 0 } = history.state ?? {};
  for (const [name, value] of Object.entries(values)) {
    filters[name].value = value;
    if (filters[name].selectedIndex === -1) filters[name].value = ""; // the report was rewritten
  }
  applyFilters(Math.max(rowCount, PAGE_SIZE));
}

section.addEventListener("input", () => {
  const isScrolledPastStart = section.getBoundingClientRect().top < 0;
  applyFilters(PAGE_SIZE);
  if (isScrolledPastStart) section.scrollIntoView();
  saveState();
});
section.addEventListener("submit", (event) => event.preventDefault());
moreButton.addEventListener("click", () => {
  showRows(tableBody.rows.length + PAGE_SIZE);
  saveState();
});
restoreState();
