// Renders a text with its spans marked. Strings become text nodes, never markup.

export function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

// Rounds down, so that a span that shows 0.90 passes a threshold of 0.90. Scores have four decimals.
function formatScore(score) {
  return (Math.floor(Math.round(score * 10_000) / 100) / 100).toFixed(2);
}

function createMark({ text, label = "answer", description }, labels) {
  const mark = createElement("mark");
  if (description) mark.title = description;
  mark.style.setProperty("--label", labels.indexOf(label));
  if (/\p{L}/u.test(text)) mark.dir = "auto"; // marks.css gives the badge this direction
  return mark;
}

function createBadge({ label = "answer", score }) {
  const badge = createElement("small", createElement("bdi", label));
  if (score !== null) badge.append(` ${formatScore(score)}`);
  badge.dir = "ltr";
  return badge;
}

// Returns characters[from:to] as a fragment. `spans` is sorted by start, the longer span first.
// Marks nest. A span that crosses the end of another is split there, and its last part has the badge.
export function renderSpans(characters, spans, labels, from = 0, to = characters.length) {
  const root = document.createDocumentFragment();
  const stack = [];
  let offset = from;
  const getParent = () => stack.at(-1)?.mark ?? root;
  const appendText = (end) => {
    getParent().append(characters.slice(offset, end).join(""));
    offset = end;
  };
  const openMark = (span) => {
    const mark = createMark(span, labels);
    getParent().append(mark);
    stack.push({ span, mark });
  };
  const advanceTo = (target) => {
    while (stack.length) {
      const end = Math.min(...stack.map(({ span }) => span.end));
      if (end > target) break;
      appendText(end);
      const closed = stack.splice(stack.findIndex(({ span }) => span.end === end));
      for (const { span, mark } of closed) {
        if (span.end === end) mark.append(createBadge(span));
        else openMark(span);
      }
    }
    appendText(target);
  };
  for (const span of spans) {
    advanceTo(span.start);
    openMark(span);
  }
  advanceTo(to);
  return root;
}
