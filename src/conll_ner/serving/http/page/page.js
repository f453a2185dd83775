import { createElement, renderSpans } from "./marks.js";

const $ = (id) => document.getElementById(id);

const DEFAULT_THRESHOLDS = { pipeline: 0, custom: 0.3 }; // those of `ner` and `open_ner`
const CONTEXT_LENGTH = 80; // characters on each side of an answer
const LABEL_SEPARATOR = /[,;\t，；、،؛]/;
const MODEL_NOTICE = "The first request with your own labels or a question loads a model, and may download it.";
const FIELD_NAMES = { texts: "Text", labels: "Labels", question: "Question" };

// The last result, or null. `characters` holds code points, which is what the offsets count.
let entityResult = null;
let isThresholdSetByUser = false;
const pipelineLabels = loadPipelineLabels();
const pendingRequests = new Map(); // an AbortController for each path

// Lists the pipeline's labels in the form, and resolves to a map of their descriptions.
async function loadPipelineLabels() {
  const { labels = {} } = await fetch("labels").then((response) => response.json()).catch(() => ({}));
  const entries = Object.entries(labels);
  $("pipeline-labels").append("The pipeline finds ");
  entries.forEach(([label, title], index) => {
    const element = createElement("bdi", title ? Object.assign(createElement("abbr", label), { title }) : label);
    $("pipeline-labels").append(element, index + 1 < entries.length ? ", " : ".");
  });
  $("pipeline-labels").hidden = entries.length === 0;
  return new Map(entries);
}

// Like the server, this ignores case and the separator between words.
function normalizeLabel(label) {
  return label.toLowerCase().replace(/[\s_]/g, "");
}

function setStatus(status, parts, isError = false) {
  status.replaceChildren(...parts);
  status.classList.toggle("failed", isError);
}

// The API's messages begin with the path of a JSON field, such as `labels.2`.
async function describeError(response) {
  if (response.status === 413) return `${FIELD_NAMES.texts}: It is too long. Send less at a time.`;
  const { detail } = await response.json().catch(() => ({}));
  if (!detail) return `The request failed with HTTP status ${response.status}.`;
  return detail.replace(/^(texts|labels|question)(\.\d+)?:/, (_, field) => `${FIELD_NAMES[field]}:`);
}

// Returns the result for the one text, or null if the request failed or was aborted.
async function postRequest(path, body, status, notice) {
  const controller = new AbortController();
  pendingRequests.set(path, controller);
  setStatus(status, [`Working… ${notice}`]);
  let message;
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: controller.signal,
    });
    if (response.ok) return (await response.json()).results[0];
    message = await describeError(response);
  } catch {
    message = "The server does not respond. Check that it is running.";
  }
  if (!controller.signal.aborted) setStatus(status, [message], true);
  return null;
}

// Returns the text, or null after reporting in `status` that it is blank.
function readText(status) {
  const text = $("text").value.toWellFormed();
  if (text.trim()) return text;
  setStatus(status, ["There is no text. Enter one above."], true);
  return null;
}

function renderEntities(notice = "") {
  const threshold = $("threshold").valueAsNumber;
  $("threshold-value").textContent = threshold.toFixed(2);
  const { characters = [], entities = [] } = entityResult ?? {};
  const visible = entities.filter(({ score }) => score === null || score >= threshold);
  const labels = [...new Set(entities.map(({ label }) => label))];
  $("marked").replaceChildren(renderSpans(characters, visible, labels));
  $("rows").replaceChildren();
  for (const { text, label, score, start, end } of visible) {
    const cells = [text, label, score?.toFixed(4) ?? "", start, end];
    $("rows").append(createElement("tr", ...cells.map((cell) => createElement("td", createElement("bdi", cell)))));
  }
  $("list").hidden = visible.length === 0;
  if (!entityResult) return;
  const hiddenCount = entities.length - visible.length;
  const count = `${visible.length} ${visible.length === 1 ? "entity" : "entities"}`;
  setStatus($("status"), [count, hiddenCount ? `, and ${hiddenCount} below the threshold.` : ".", notice]);
}

// Until the user moves the slider, it follows the default. Returns a notice if that changes it.
function applyDefaultThreshold(hasCustomLabels) {
  const threshold = DEFAULT_THRESHOLDS[hasCustomLabels ? "custom" : "pipeline"];
  if (isThresholdSetByUser || $("threshold").valueAsNumber === threshold) return "";
  $("threshold").value = threshold;
  const source = hasCustomLabels ? "your own" : "the pipeline's";
  return ` The threshold is now ${threshold.toFixed(2)}, the default for ${source} labels.`;
}

function clearEntities() {
  pendingRequests.get("entities")?.abort();
  entityResult = null;
  setStatus($("status"), []);
  renderEntities();
}

function clearAnswer() {
  pendingRequests.get("answers")?.abort();
  setStatus($("answer-status"), []);
  $("answer").replaceChildren();
}

async function findEntities() {
  setStatus($("status"), ["Working…"]);
  const descriptions = await pipelineLabels;
  clearEntities();
  const text = readText($("status"));
  if (text === null) return;
  const labels = $("labels").value.split(LABEL_SEPARATOR).map((label) => label.trim()).filter(Boolean);
  const knownLabels = new Set([...descriptions.keys()].map(normalizeLabel));
  const hasCustomLabels = labels.some((label) => !knownLabels.has(normalizeLabel(label)));
  const body = labels.length > 0 ? { texts: [text], labels, threshold: 0 } : { texts: [text] };
  const result = await postRequest("entities", body, $("status"), hasCustomLabels ? MODEL_NOTICE : "");
  if (!result) return;
  const entities = result.ents.map((entity) => ({ ...entity, description: descriptions.get(entity.label) }));
  entityResult = { characters: [...text], entities };
  renderEntities(applyDefaultThreshold(hasCustomLabels));
}

async function findAnswer() {
  clearAnswer();
  const status = $("answer-status");
  const text = readText(status);
  if (text === null) return;
  const result = await postRequest("answers", { texts: [text], question: $("question").value }, status, MODEL_NOTICE);
  if (!result) return;
  const [answer] = result.answers;
  setStatus(status, answer ? ["Answer: ", createElement("bdi", answer.text)] : ["The text has no answer to that."]);
  if (!answer) return;
  const characters = [...text];
  const from = Math.max(answer.start - CONTEXT_LENGTH, 0);
  const to = Math.min(answer.end + CONTEXT_LENGTH, characters.length);
  const passage = renderSpans(characters, [answer], ["answer"], from, to);
  $("answer").append(from > 0 ? "…" : "", passage, to < characters.length ? "…" : "");
}

for (const [form, submit] of [["entities-form", findEntities], ["question-form", findAnswer]]) {
  $(form).addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
}
// A result is cleared as soon as one of its inputs changes.
for (const id of ["text", "labels"]) $(id).addEventListener("input", clearEntities);
for (const id of ["text", "question"]) $(id).addEventListener("input", clearAnswer);
$("threshold").addEventListener("input", () => {
  isThresholdSetByUser = true;
  renderEntities();
});
$("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("entities-form").requestSubmit();
});
