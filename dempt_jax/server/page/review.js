// The second view: one document's rows, kept up to date, and moving among them.

import { $, call, download, element, poll, showStatus } from "./common.js";
import { listen } from "./controls.js";
import { Editor } from "./editor.js";
import { Edits, contentOf, needsDecision } from "./edits.js";
import { drawRow, isDoubtful, isOpen, makeRow } from "./rows.js";
import { isWanted } from "./search.js";
import { fromServer } from "./spans.js";

/** Rows come in blocks of this many, which the browser lays out only near the window. */
const BLOCK = 40;
/** Nobody reads a sentence in fewer milliseconds, so an approval that soon after another is a slip. */
const SHORTEST_READING = 400;

export async function showReview(id, signal) {
  $("rows").replaceChildren(element("p", { className: "quiet loading" }, "Loading …"));
  for (const name of ["notes", "progress-text", "languages", "source-name", "target-name"]) $(name).replaceChildren();
  for (const name of ["download", "next-doubtful", "undo"]) $(name).disabled = true;
  $("search").reset();
  let review = null;
  await poll(async () => {
    const found = await call(`documents/${id}?since=${review?.revision ?? 0}`, { signal });
    review ??= new Review(id, found, signal);
    review.update(found);
    return found.pending ? 300 : 1500;
  }, signal);
  if (!review && !signal.aborted) $("rows").replaceChildren();
}

class Review {
  constructor(id, { name, notes, languages, formality, sentences }, signal) {
    Object.assign(this, { path: `documents/${id}`, signal, rows: [], revision: 0, active: -1, approvedAt: -Infinity });
    /** For each step that can be undone: its rows as they were before and after it. */
    this.history = [];
    this.index = new Map(sentences.map((row, n) => [row.position, n]));
    this.nodes = sentences.map((row, n) => makeRow(fromServer(row), n + 1, languages));
    this.edits = new Edits(id, (position) => this.edited(position), (row) => this.saved(row));
    this.editor = new Editor(this.path, languages[1], this.edits);
    const names = languages.map((own) => own.name);
    $("title").textContent = name;
    document.title = `${name} · dempt`;
    $("languages").textContent = [names.join(" → "), formality].filter(Boolean).join(", ");
    [$("source-name").textContent, $("target-name").textContent] = names;
    $("notes").replaceChildren(...notes.map((note) => element("li", { className: "banner" }, note)));
    $("rows").replaceChildren();
    this.nodes.forEach((node, n) => {
      if (n % BLOCK === 0) $("rows").append(element("div", { className: "block" }));
      node.classList.toggle("opens", n > 0 && sentences[n].part !== sentences[n - 1].part);
      $("rows").lastChild.append(node);
    });
    listen(this);
  }

  get row() {
    return this.rows[this.active];
  }

  update(found) {
    this.revision = Math.max(this.revision, found.revision);
    Object.assign(this, { pending: found.pending, untranslated: found.untranslated });
    for (const row of found.sentences) this.put(fromServer(row));
    if (this.active < 0) this.activate(this.next((row) => this.edits.get(row)) ?? this.next(isOpen) ?? 0);
    const warming = found.pending && !found.warm && "The model is warming up. Translation starts when it is ready.";
    showStatus(found.error ? `Translation has stopped. ${found.error}` : warming || "");
    this.showProgress();
  }

  put(row) {
    const n = this.index.get(row.position);
    if (this.rows[n]?.revision > row.revision) return;
    const old = this.rows[n]?.translation;
    if (n === this.active && old && old !== row.translation && !this.edits.get(row)) this.editor.hasChanged = true;
    this.rows[n] = row;
    this.edits.receive(row);
    this.draw(n);
  }

  draw(n) {
    const [row, edit] = [this.rows[n], this.edits.get(this.rows[n])];
    drawRow(this.nodes[n], row, edit);
    this.nodes[n].hidden = n !== this.active && !isWanted(row, edit);
    if (n === this.active) this.editor.show(row);
  }

  edited(position) {
    if (this.signal.aborted) return;
    this.draw(this.index.get(position));
    this.showProgress();
  }

  /** Shows an acknowledged row, and at once fetches the others that it has changed. */
  saved(row) {
    if (this.signal.aborted) return;
    this.put(row);
    this.refresh();
  }

  refresh() {
    const asked = call(`${this.path}?since=${this.revision}`, { signal: this.signal });
    asked.then((found) => this.update(found)).catch(() => {}); // Polling reports a failure.
  }

  showProgress() {
    const count = (test) => this.rows.filter(test).length;
    const [all, doubtful, unsaved] = [this.rows.length, count(isDoubtful), this.edits.count(needsDecision)];
    const translated = count((row) => row.translation !== null);
    const [approved, open] = [count((row) => row.state === "approved"), count(isOpen)];
    const parts = [translated < all ? `Translating: ${translated} of ${all}` : this.pending && "Translating …"];
    parts.push(open ? `${approved} of ${approved + open} approved` : "Nothing is left to approve");
    const text = parts.filter(Boolean).join(" · ");
    if ($("progress-text").textContent !== text) $("progress-text").textContent = text;
    $("translated").style.width = `${(100 * translated) / all}%`;
    $("approved").style.width = `${(100 * (all - open)) / all}%`;
    Object.assign($("next-doubtful"), { textContent: `Next doubtful (${doubtful})`, disabled: !doubtful });
    Object.assign($("next-unsaved"), { textContent: `Not saved (${unsaved})`, hidden: !unsaved });
    Object.assign($("download"), { disabled: this.untranslated > 0, title: this.untranslated ? "Ready when all is translated" : "" });
    $("undo").disabled = !this.history.length;
  }

  activate(n) {
    const before = this.active;
    if (n !== before) {
      this.nodes[before]?.classList.remove("active");
      Object.assign(this.nodes[(this.active = n)], { hidden: false }).classList.add("active");
      this.editor.open(this.rows[n], this.nodes[n]);
      if (before >= 0) this.draw(before);
    }
    this.editor.focus();
    this.nodes[n].scrollIntoView({ block: "nearest" });
  }

  /** Returns the next row that passes the test, going on from the top after the last. */
  next(test) {
    const later = this.rows.findIndex((row, n) => n > this.active && test(row, n));
    const found = later < 0 ? this.rows.findIndex(test) : later;
    return found < 0 ? null : found;
  }

  nextShown(test) {
    return this.next((row, n) => !this.nodes[n].hidden && test(row));
  }

  /** Returns the row that is shown below the active one, or with a `step` of -1 above it. */
  neighbour(step) {
    let n = this.active + step;
    while (this.nodes[n]?.hidden) n += step;
    return this.nodes[n] ? n : null;
  }

  /** Waits for a row's save, and notes it in a `step` of the history. */
  async track(row, saving, step = []) {
    const after = await saving;
    if (after && row.translation !== null && step.push({ before: row, after }) === 1) this.history.push(step);
    if (!this.signal.aborted) this.showProgress();
  }

  /** Saves the active row. If that fails, the editor comes back to it, unless it is busy elsewhere. */
  async save(approved) {
    const { row, active } = this;
    await this.track(row, this.edits.save(row, approved));
    const isBusy = this.editor.edit || document.activeElement !== this.editor.box;
    if (needsDecision(this.edits.get(row)) && !isBusy && !this.signal.aborted) this.activate(active);
  }

  keep() {
    return this.editor.edit?.status === "draft" ? this.save(false) : null;
  }

  /** Saves any draft, and goes on at once, so that the next keys have a row to go to. */
  go(n) {
    this.keep();
    this.activate(n ?? this.active);
  }

  /** Like `go` to the row below, but it does not pass over a save that needs a decision. */
  enter() {
    if (this.editor.edit?.status === "failed") this.insist();
    else if (!needsDecision(this.editor.edit)) this.go(this.neighbour(1));
  }

  /** Approves the active row, if the reviewer can have read it. Otherwise it only shows that row. */
  approve() {
    const { row, editor } = this;
    const isUnseen = editor.hasChanged || !editor.isInView || (row.translation === null && !editor.box.value.trim());
    const isWaiting = this.edits.count((edit) => edit.status === "saving" && edit.approved);
    const isEarly = isWaiting || performance.now() - this.approvedAt < SHORTEST_READING;
    editor.hasChanged = false;
    if (isUnseen || isEarly || editor.edit?.status === "conflict") return this.activate(this.active);
    this.approvedAt = performance.now();
    if (row.state !== "kept") this.save(true);
    this.activate(this.nextShown((other) => other !== row && isOpen(other)) ?? this.active);
  }

  insist() {
    this.editor.focus();
    return this.track(this.row, this.edits.insist(this.row));
  }

  /** Saves the rows of the latest step as they were. Someone else's later change is a conflict. */
  async undo() {
    await this.keep();
    const step = this.history.at(-1) ?? [];
    const current = ({ before }) => this.rows[this.index.get(before.position)];
    if (step.some((change) => this.edits.get(current(change)))) throw new Error("First save or drop what is not saved.");
    this.history.pop();
    for (const change of step) {
      const { revision, translation, state } = change.after;
      this.edits.set(current(change), { ...contentOf(change.before), status: "draft", base: { revision, translation, state } });
      await this.edits.save(current(change), change.before.state === "approved", true);
    }
    if (step.length) this.activate(this.index.get(step[0].before.position));
  }

  async download() {
    await this.keep();
    if (this.edits.count()) throw new Error("Some changes are not saved, and the file would lack them.");
    await download(`${this.path}/file`);
  }
}
