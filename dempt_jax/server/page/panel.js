// What the editor offers below its box: the memory's match, candidates, and what context changed.

import { call, element } from "./common.js";
import { inLanguage, marked, percent } from "./rows.js";

export class Panel {
  constructor(editor, path, language) {
    Object.assign(this, { editor, path, language, node: editor.part("panel"), asking: null, choices: [] });
    editor.part("candidates").onclick = () => this.showCandidates();
    editor.part("context").onclick = () => this.showContext();
  }

  get isOpen() {
    return this.node.hasChildNodes();
  }

  close() {
    this.asking?.abort();
    this.choices = [];
    this.node.replaceChildren();
  }

  choice(key, text) {
    const words = inLanguage("span", this.language, "grow", ...marked(text, this.editor.row.items));
    return element("button", { className: "choice", onclick: () => this.editor.take(text) }, words, element("kbd", {}, key));
  }

  showMatch({ state, match, translation }) {
    const node = this.editor.part("match");
    if (state === "kept" || !match || match.translation === translation) return node.replaceChildren();
    const heading = element("p", { className: "quiet" }, `Memory, ${percent(match.score)}: `, element("bdi", {}, match.source));
    node.replaceChildren(heading, this.choice("Alt+M", match.translation));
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
    this.close();
    const { signal } = (this.asking = new AbortController());
    this.editor.focus();
    this.node.replaceChildren(element("p", { className: "quiet" }, "Searching …"));
    try {
      const found = await call(`${this.path}/sentences/${this.editor.row.position}/${route}`, { method: "POST", signal });
      this.node.replaceChildren(...describe(found));
    } catch (error) {
      if (!signal.aborted) this.node.replaceChildren(element("p", { className: "failed" }, error.message));
    }
  }
}
