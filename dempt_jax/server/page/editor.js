// The one editor, which moves into the row that is being reviewed. It shows that row's edit, if any.

import { $, element } from "./common.js";
import { contentOf, needsDecision } from "./edits.js";
import { Panel } from "./panel.js";
import { retyped, withSpans } from "./spans.js";

const count = (text, item) => text.split(item).length - 1;

export class Editor {
  /** `path` is the document's, and `language` its target's. */
  constructor(path, language, edits) {
    Object.assign(this, { edits, row: null, rewriting: -1 });
    this.node = $("editor-template").content.firstElementChild.cloneNode(true);
    this.part = (id) => this.node.querySelector(`#${id}`);
    this.box = this.part("editor");
    Object.assign(this.box.parentElement, { lang: language.code, dir: language.direction });
    this.box.oninput = () => this.typed();
    this.panel = new Panel(this, path, language);
  }

  get edit() {
    return this.edits.get(this.row);
  }

  get content() {
    const { text, spans } = this.edit ?? contentOf(this.row);
    return { text, spans };
  }

  /** Whether the row is approved just as it is shown. */
  get isSettled() {
    return this.row.state === "approved" && !this.edit;
  }

  /** Whether the text was replaced while it was shown. The first press of Approve only clears this. */
  get hasChanged() {
    return !this.part("changed").hidden;
  }

  set hasChanged(value) {
    this.part("changed").hidden = !value;
  }

  get isInView() {
    const { top, bottom } = this.box.getBoundingClientRect();
    return top < innerHeight && bottom > Math.max(document.querySelector("header").getBoundingClientRect().bottom, 0);
  }

  typed() {
    const { rewriting, ...content } = retyped(this.content, this.box.value, this.rewriting);
    Object.assign(this, { rewriting, hasChanged: false });
    this.edits.write(this.row, content);
  }

  open(row, node) {
    Object.assign(this, { rewriting: -1, hasChanged: false });
    this.panel.close();
    node.lastElementChild.append(this.node);
    this.show(row);
  }

  show(row) {
    this.row = row;
    const { text, spans } = this.content;
    if (this.box.value !== text) this.box.value = text;
    this.part("backdrop").replaceChildren(...withSpans(text, row, spans), " ");
    this.box.readOnly = this.part("tools").hidden = row.state === "kept";
    this.box.placeholder = row.translation === null ? "Waiting for the model …" : "";
    this.part("approve").textContent = this.isSettled ? "Withdraw approval" : "Approve";
    this.part("approve").classList.toggle("primary", !this.isSettled);
    this.showProblem();
    this.showMarkup(spans);
    this.panel.showMatch(row);
  }

  showProblem() {
    const { status, problem, canForce } = this.edit ?? {};
    this.part("refusal").hidden = !needsDecision(this.edit);
    this.part("refusal").firstElementChild.textContent = `Not saved. ${problem}`;
    this.part("force").textContent = status === "failed" ? "Try again" : "Save anyway";
    this.part("force").hidden = status === "refused" && !canForce;
  }

  /** Offers a button for each placeholder or tag, and one for each span. */
  showMarkup(ranges) {
    const { items, spans, source, position } = this.row;
    const state = JSON.stringify([position, ranges.map(Boolean)]);
    if (state === this.shownMarkup) return; // New buttons would swallow a click that has begun.
    this.shownMarkup = state;
    const forItem = (item) => element("button", { dir: "ltr", title: "Insert (Alt+P)", onclick: () => this.insert(item) }, item);
    const forSpan = (span, n) => element(
      "button",
      { title: "Select words, and click to move it there (Alt+S)", onclick: () => this.moveSpan(n) },
      `${span.kind}: `,
      element("bdi", { className: `span ${span.kind}` }, source.slice(...(span.source ?? [0, 0]))),
      !ranges[n] && element("span", { className: "failed" }, " (select its words)"),
    );
    this.part("items").replaceChildren(...items.map(forItem));
    this.part("spans").replaceChildren(...spans.map(forSpan));
  }

  focus() {
    this.box.focus({ preventScroll: true });
  }

  /** The selected range, without the space that a double click may add. */
  get selection() {
    const { selectionStart: start, selectionEnd: end, value } = this.box;
    const words = value.slice(start, end);
    return words.trim() ? [end - words.trimStart().length, start + words.trimEnd().length] : null;
  }

  /** Puts a span around the selected words. With none selected, it selects the span's. */
  moveSpan(n) {
    const { text, spans } = this.content;
    this.focus();
    if (this.selection) this.edits.write(this.row, { text, spans: spans.with(n, this.selection) });
    else if (spans[n]) this.box.setSelectionRange(...spans[n]);
  }

  /** Moves the first span without a place, or else the one nearest to the cursor. */
  moveLikeliestSpan() {
    const distances = this.content.spans.map((range) => (range ? Math.abs(range[0] - this.box.selectionStart) : -1));
    if (distances.length) this.moveSpan(distances.indexOf(Math.min(...distances)));
  }

  /** Writes at the cursor, in a way that the browser can undo. */
  insert(text) {
    this.focus();
    document.execCommand("insertText", false, text);
  }

  take(text) {
    this.box.select();
    this.insert(text);
  }

  /** Goes back to the saved text. Ctrl+Z brings the dropped one back. */
  discard() {
    if (this.box.value !== contentOf(this.row).text) this.take(contentOf(this.row).text);
    this.edits.set(this.row, null);
    this.focus();
  }

  insertMissing() {
    const { items, source } = this.row;
    const missing = items.find((item) => count(this.box.value, item) < count(source, item));
    if (missing) this.insert(missing);
  }
}
