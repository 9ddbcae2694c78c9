// How a sentence is shown when it is not being edited.

import { element } from "./common.js";
import { rangesOf, withSpans } from "./spans.js";

/** A translation with less confidence than this counts as doubtful. */
const LOW_CONFIDENCE = 0.5;
export const FLAGS = {
  number: "A number differs",
  placeholder: "A placeholder or tag differs",
  address: "An address differs",
  term: "A term is missing",
  loop: "Repeats itself",
  length: "Odd length",
  empty: "Empty",
  untranslated: "Not translated",
  ambiguous: "The memory has other translations",
};
const STATES = { approved: "✓ Approved", edited: "Edited", kept: "From the file", draft: "The file's draft" };
const EDITS = { draft: "Not saved yet", saving: "Saving …", failed: "Not saved", refused: "Not saved", conflict: "Not saved: conflict" };

const isUnsure = (row) => row.state === "machine" && (row.confidence ?? 1) < LOW_CONFIDENCE;
const isFromElsewhere = (row) => row.state === "machine" && row.other_context;
export const isOpen = (row) => ["machine", "draft", "edited"].includes(row.state);
export const isDoubtful = (row) => isOpen(row) && Boolean(row.flags?.length || isUnsure(row) || isFromElsewhere(row));
export const percent = (share) => `${Math.round(100 * share)}%`;

/** Returns a text's nodes, in which each of the protected `items` stands out. */
export function marked(text, items) {
  if (!items.length) return [text];
  const spellings = items.toSorted((a, b) => b.length - a.length).map((item) => item.replace(/[^\w\s]/g, "\\$&"));
  const parts = text.split(new RegExp(`(${spellings.join("|")})`));
  return parts.map((part, n) => (n % 2 ? element("code", { dir: "ltr" }, part) : part));
}

export function inLanguage(name, language, className, ...children) {
  return element(name, { className, lang: language.code, dir: language.direction }, ...children);
}

const drawn = (text, row, ranges) => withSpans(text, row, ranges, (stretch) => marked(stretch, row.items));

export function makeRow(row, number, [source, target]) {
  return element(
    "div",
    { className: "row" },
    element("span", { className: "number", title: `Line ${row.line}` }, String(number)),
    inLanguage("p", source, "source", ...drawn(row.source, row, rangesOf(row, "source"))),
    element("div", {}, inLanguage("p", target, "target"), element("div", { className: "badges" })),
  );
}

/** Shows a row as it is saved, or with its `edit`, which the server does not have yet. */
export function drawRow(node, row, edit) {
  const text = edit?.text ?? row.translation;
  node.dataset.state = edit ? "unsaved" : row.state;
  node.classList.toggle("doubtful", isDoubtful(row));
  node.classList.toggle("waiting", text === null);
  node.querySelector(".target").replaceChildren(...drawn(text ?? "", row, edit?.spans ?? rangesOf(row)));
  node.querySelector(".badges").replaceChildren(...badges(row, edit));
}

function badges(row, edit) {
  const found = [];
  const add = (kind, ...text) => found.push(element("span", { className: `badge ${kind}` }, ...text));
  if (edit) add(edit.problem && edit.status !== "saving" ? "flag" : "unsure", EDITS[edit.status]);
  else if (STATES[row.state]) add(row.state, STATES[row.state]);
  if (row.pending && row.translation !== null) add("", "Translating again …");
  for (const flag of row.flags ?? []) add("flag", FLAGS[flag] ?? flag);
  if (isUnsure(row)) add("unsure", `Low confidence, ${percent(row.confidence)}`);
  if (isFromElsewhere(row)) add("unsure", "From memory, in another context");
  else if (row.state === "machine" && row.origin === "memory") add("memory", "From memory");
  else if (isOpen(row) && row.match) add("memory", `Match ${percent(row.match.score)}`);
  for (const [term, held] of Object.entries(row.terms ?? {})) {
    add(held ? "term" : "flag", "Term: ", element("bdi", {}, term));
  }
  return found;
}
