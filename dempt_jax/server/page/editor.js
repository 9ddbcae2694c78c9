// The one editor, which moves into the row that is being reviewed.

import { $, call, element } from "./common.js";
import { inLanguage, marked, percent } from "./rows.js";

const count = (text, item) => text.split(item).length - 1;

export class Editor {
  /** `path` is the document's, and `onSaved` gets each row that the server has acknowledged. */
  constructor(path, language, onSaved) {
    Object.assign(this, { path, language, onSaved, row: null, asking: null, choices: [] });
    this.node = $("editor-template").content.firstElementChild.cloneNode(true);
    this.part = (id) => this.node.querySelector(`#${id}`);
    this.box = Object.assign(this.part("editor"), { lang: language.code, dir: language.direction });
    this.box.oninput = () => this.fit();
    this.part("candidates").onclick = () => this.showCandidates();
    this.part("context").onclick = () => this.showContext();
  }

  /** Whether the box holds something that the server does not have. */
  get changed() {
    return this.row !== null && this.box.value !== (this.row.translation ?? "");
  }

  open(row, node) {
    this.asking?.abort();
    this.choices = [];
    this.part("panel").replaceChildren();
    node.lastElementChild.append(this.node);
    this.show(row);
  }

  /** Shows the row as it is saved, and drops any change. */
  show(row = this.row) {
    this.row = row;
    if (this.box.value !== (row.translation ?? "")) this.box.value = row.translation ?? "";
    this.box.readOnly = this.part("tools").hidden = row.state === "kept";
    this.box.placeholder = row.translation === null ? "Waiting for the model …" : "";
    this.part("refusal").hidden = true;
    const insert = (item) => element("button", { dir: "ltr", title: "Insert (Alt+P)", onclick: () => this.insert(item) }, item);
    this.part("items").replaceChildren(...row.items.map(insert));
    const match = row.state !== "kept" && row.match?.translation !== row.translation && row.match;
    this.part("match").replaceChildren(...(match ? this.describeMatch(match) : []));
    this.fit();
  }

  fit() {
    this.box.style.height = "auto";
    this.box.style.height = `${this.box.scrollHeight + 2}px`;
    const isSettled = this.row.state === "approved" && !this.changed;
    this.part("approve").textContent = isSettled ? "Withdraw approval" : "Approve";
    this.part("approve").classList.toggle("primary", !isSettled);
  }

  /** Saves the box, and returns whether that worked. If not, the text stays and the row says why. */
  async save(approved, force = false) {
    const { row } = this;
    if (row.state === "kept" || (!this.changed && approved === (row.state === "approved"))) return true;
    const body = { translation: this.box.value, approved, revision: row.revision, force };
    this.box.readOnly = true;
    try {
      const saved = await call(`${this.path}/sentences/${row.position}`, { method: "PUT", body });
      this.show(saved);
      this.onSaved(saved);
      return true;
    } catch (error) {
      const { revision, can_force } = error.body ?? {};
      if (revision) this.row = { ...row, revision };
      this.retry = () => this.save(approved, Boolean(can_force));
      this.part("refusal").firstElementChild.textContent = `Not saved. ${error.message}`;
      this.part("force").textContent = revision || can_force ? "Save anyway" : "Try again";
      this.part("force").hidden = error.status === 422 && !can_force;
      this.part("refusal").hidden = this.box.readOnly = false;
      this.box.focus();
      return false;
    }
  }

  /** Writes at the cursor, in a way that the browser can undo. */
  insert(text) {
    this.box.focus();
    document.execCommand("insertText", false, text);
  }

  take(text) {
    if (!text) return;
    this.box.select();
    this.insert(text);
  }

  insertMissing() {
    const { items, source } = this.row;
    const missing = items.find((item) => count(this.box.value, item) < count(source, item));
    if (missing) this.insert(missing);
  }

  choice(key, text) {
    const words = inLanguage("span", this.language, "grow", ...marked(text, this.row.items));
    return element("button", { className: "choice", onclick: () => this.take(text) }, words, element("kbd", {}, key));
  }

  describeMatch({ source, translation, score }) {
    const heading = element("p", { className: "quiet" }, `Memory, ${percent(score)}: `, element("bdi", {}, source));
    return [heading, this.choice("Alt+M", translation)];
  }

  showCandidates() {
    return this.ask("candidates", (found) => {
      this.choices = found;
      return found.length ? found.map((text, n) => this.choice(`Alt+${n + 1}`, text)) : ["The model found none."];
    });
  }

  showContext() {
    const line = (label, parts) => [
      element("p", { className: "quiet" }, label),
      inLanguage("p", this.language, "compared", ...parts.map(([text, differs]) => (differs && text ? element("mark", {}, text) : text))),
    ];
    return this.ask("context", (found) => {
      if (!found.has_context) return ["The model reads no earlier sentence here."];
      if (!found.with.some(([, differs]) => differs)) return line("Context changed nothing. Alone, too, the model writes:", found.without);
      return [...line("With its context", found.with), ...line("Alone", found.without)];
    });
  }

  /** Asks the server about the row, and fills the panel with what `describe` makes of the answer. */
  async ask(route, describe) {
    this.asking?.abort();
    const { signal } = (this.asking = new AbortController());
    const panel = this.part("panel");
    this.choices = [];
    this.box.focus();
    panel.replaceChildren(element("p", { className: "quiet" }, "Searching …"));
    try {
      const found = await call(`${this.path}/sentences/${this.row.position}/${route}`, { method: "POST", signal });
      panel.replaceChildren(...describe(found));
    } catch (error) {
      if (!signal.aborted) panel.replaceChildren(element("p", { className: "failed" }, error.message));
    }
  }
}
