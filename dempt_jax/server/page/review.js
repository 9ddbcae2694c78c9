// The second view: one document's sentences, kept up to date, and the keys that move among them.

import { $, call, download, element, poll, reporting, showStatus } from "./common.js";
import { Editor } from "./editor.js";
import { drawRow, isDoubtful, isOpen, makeRow } from "./rows.js";

/** Rows come in blocks of this many, which the browser lays out only near the window. */
const BLOCK = 40;

export function showReview(id, signal) {
  $("rows").replaceChildren(element("p", { className: "quiet loading" }, "Loading …"));
  for (const name of ["notes", "progress-text", "source-name", "target-name"]) $(name).replaceChildren();
  $("download").disabled = $("next-doubtful").disabled = true;
  let review = null;
  poll(async () => {
    const found = await call(`documents/${id}?since=${review?.revision ?? 0}`, { signal });
    review ??= new Review(`documents/${id}`, found, signal);
    review.update(found);
    return found.pending ? 300 : 1500;
  }, signal);
}

class Review {
  constructor(path, { name, notes, languages, sentences }, signal) {
    Object.assign(this, { path, signal, rows: [], revision: 0, active: -1, turn: Promise.resolve() });
    this.index = new Map(sentences.map((row, n) => [row.position, n]));
    this.nodes = sentences.map((row, n) => makeRow(row, n + 1, languages));
    this.editor = new Editor(path, languages[1], (row) => this.saved(row));
    $("title").textContent = name;
    document.title = `${name} · dempt`;
    [$("source-name").textContent, $("target-name").textContent] = languages.map((own) => own.name);
    $("notes").replaceChildren(...notes.map((note) => element("li", { className: "banner" }, note)));
    $("rows").replaceChildren();
    this.nodes.forEach((node, n) => {
      if (n % BLOCK === 0) $("rows").append(element("div", { className: "block" }));
      node.classList.toggle("opens", n > 0 && sentences[n].part !== sentences[n - 1].part);
      $("rows").lastChild.append(node);
    });
    this.listen();
  }

  update(found) {
    this.revision = Math.max(this.revision, found.revision);
    this.pending = found.pending;
    for (const row of found.sentences) this.put(row);
    if (this.active < 0) this.activate(Math.max(this.rows.findIndex(isOpen), 0));
    const warming = found.pending && !found.warm && "The model is warming up. Translation starts when it is ready.";
    showStatus(found.error ? `Translation has stopped. ${found.error}` : warming || "");
    this.showProgress();
  }

  put(row) {
    const n = this.index.get(row.position);
    if (this.rows[n]?.revision >= row.revision) return;
    drawRow(this.nodes[n], (this.rows[n] = row));
    if (n === this.active && !this.editor.changed) this.editor.show(row);
  }

  /** Shows an acknowledged row, and at once fetches the others that it has changed. */
  saved(row) {
    if (this.signal.aborted) return;
    this.put(row);
    this.showProgress();
    const asked = call(`${this.path}?since=${this.revision}`, { signal: this.signal });
    asked.then((found) => this.update(found)).catch(() => {}); // Polling reports a failure.
  }

  showProgress() {
    const count = (test) => this.rows.filter(test).length;
    const [all, doubtful] = [this.rows.length, count(isDoubtful)];
    const translated = count((row) => row.translation !== null);
    const [approved, open] = [count((row) => row.state === "approved"), count(isOpen)];
    const parts = [translated < all ? `Translating: ${translated} of ${all}` : this.pending && "Translating …"];
    parts.push(open ? `${approved} of ${approved + open} approved` : "Nothing is left to approve");
    const text = parts.filter(Boolean).join(" · ");
    if ($("progress-text").textContent !== text) $("progress-text").textContent = text;
    $("translated").style.width = `${(100 * translated) / all}%`;
    $("approved").style.width = `${(100 * (all - open)) / all}%`;
    $("next-doubtful").textContent = `Next doubtful (${doubtful})`;
    $("next-doubtful").disabled = !doubtful;
    $("download").disabled = this.pending > 0;
    $("download").title = this.pending ? "Ready when all is translated" : "";
  }

  activate(n) {
    if (n !== this.active) {
      this.nodes[this.active]?.classList.remove("active");
      this.nodes[(this.active = n)].classList.add("active");
      this.editor.open(this.rows[n], this.nodes[n]);
    }
    this.editor.box.focus({ preventScroll: true });
    this.nodes[n].scrollIntoView({ block: "nearest" });
  }

  /** Runs an action after those before it, so that quick keys each act on the row they meant. */
  inTurn(action) {
    this.turn = this.turn.then(reporting(action));
  }

  keep() {
    return !this.editor.changed || this.editor.save(false);
  }

  /** Saves any change, and goes to the row that `find` gives, if there is one. */
  go(find) {
    this.inTurn(async () => {
      if (!(await this.keep())) return;
      const n = find();
      this.activate(this.rows[n] ? n : this.active);
    });
  }

  /** Returns the next row that passes the test, going on from the top after the last. */
  next(test) {
    const later = this.rows.findIndex((row, n) => n > this.active && test(row));
    return later < 0 ? this.rows.findIndex(test) : later;
  }

  approve() {
    this.inTurn(async () => {
      if (!(await this.editor.save(true))) return;
      const n = this.next(isOpen);
      this.activate(n < 0 ? this.active : n);
    });
  }

  listen() {
    const { editor, signal } = this;
    const on = (target, name, handler) => target.addEventListener(name, handler, { signal });
    on($("rows"), "click", (event) => {
      const n = this.nodes.indexOf(event.target.closest(".row"));
      if (n >= 0 && n !== this.active && getSelection().isCollapsed) this.go(() => n);
    });
    on(editor.part("approve"), "click", () => {
      if (editor.row.state === "approved" && !editor.changed) this.inTurn(() => editor.save(false));
      else this.approve();
    });
    on(editor.part("force"), "click", () => this.inTurn(() => editor.retry()));
    on($("next-doubtful"), "click", () => this.go(() => this.next(isDoubtful)));
    on($("show-keys"), "click", () => $("keys").showModal());
    on($("download"), "click", () => this.inTurn(async () => (await this.keep()) && download(`${this.path}/file`)));
    on(document.querySelector(".brand"), "click", (event) => {
      event.preventDefault();
      this.inTurn(async () => (await this.keep()) && (location.hash = ""));
    });
    on(window, "beforeunload", (event) => editor.changed && event.preventDefault());
    on(document, "keydown", (event) => {
      const action = !event.isComposing && !document.querySelector("dialog[open]") && this.actionOf(event);
      if (!action) return;
      event.preventDefault();
      action();
    });
    signal.onabort = () => this.inTurn(async () => {
      if (!(await this.keep())) throw new Error(`This was not saved: ${editor.box.value}`);
    });
  }

  actionOf({ key, code, altKey, ctrlKey, metaKey, target }) {
    const { editor } = this;
    const down = () => this.go(() => this.active + 1);
    if (key === "Enter" && (ctrlKey || metaKey)) return () => this.approve();
    if (key === "Enter") return target === editor.box && down;
    if (key === "Escape") return () => editor.show(this.rows[this.active]);
    if (!altKey || ctrlKey) return null; // With Ctrl it is AltGr, which types letters.
    const choice = editor.choices[code.replace("Digit", "") - 1];
    if (choice) return () => editor.take(choice);
    return {
      ArrowDown: down,
      ArrowUp: () => this.go(() => this.active - 1),
      n: () => this.go(() => this.next(isDoubtful)),
      c: () => editor.showCandidates(),
      x: () => editor.showContext(),
      m: () => editor.take(editor.row.match?.translation),
      p: () => editor.insertMissing(),
      // On a Mac, and in other scripts, the key's place has to stand in for its letter.
    }[/^([a-z]|Arrow\w+)$/.test(key) ? key : code.replace("Key", "").toLowerCase()];
  }
}
