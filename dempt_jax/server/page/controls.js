// Binds the keys and buttons of the second view to a review.

import { $, call, reporting } from "./common.js";
import { isDoubtful } from "./rows.js";
import { replaceAll } from "./search.js";

export function listen(review) {
  const { editor, edits, signal } = review;
  const on = (target, name, handler) => target.addEventListener(name, handler, { signal });
  // The second click of a double click would act on the next sentence.
  const onClick = (target, handler) => on(target, "click", (event) => event.detail < 2 && reporting(handler)());

  on($("rows"), "click", (event) => {
    const n = review.nodes.indexOf(event.target.closest(".row"));
    const isOnControl = event.composedPath().includes(editor.node);
    if (n >= 0 && !isOnControl && event.detail < 2 && !sourceSelection()) review.go(n);
  });
  onClick(editor.part("approve"), () => {
    editor.focus();
    return editor.isSettled ? review.save(false) : review.approve();
  });
  onClick(editor.part("force"), () => review.insist());
  onClick(editor.part("discard"), () => editor.discard());
  onClick(editor.part("add-term"), () => askForTerm(review));
  onClick($("next-doubtful"), () => review.go(review.next(isDoubtful)));
  onClick($("next-unsaved"), () => review.go(review.next((row) => edits.get(row))));
  onClick($("undo"), () => review.undo());
  onClick($("show-keys"), () => $("keys").showModal());
  onClick($("download"), () => review.download());
  onClick($("replace-all"), () => replaceAll(review));
  on($("search"), "input", () => review.rows.forEach((_, n) => review.draw(n)));
  on($("search"), "submit", (event) => {
    event.preventDefault();
    review.go(review.nextShown(() => true));
  });
  on($("term-form"), "submit", reporting(() => saveTerm(review)));
  on($("cancel-term"), "click", () => $("term-dialog").close());
  on(window, "beforeunload", (event) => edits.count() && event.preventDefault());
  on(document, "keydown", (event) => {
    const isElsewhere = event.isComposing || document.querySelector("dialog[open]") || $("search").contains(event.target);
    const action = !isElsewhere && actionOf(review, event);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) reporting(action)();
  });
  signal.onabort = () => review.keep();
}

function actionOf(review, { key, code, altKey, ctrlKey, metaKey, target }) {
  const { editor } = review;
  const { panel } = editor;
  if (key === "Enter" && (ctrlKey || metaKey)) return () => review.approve();
  if (key === "Enter") return target === editor.box && (() => review.enter());
  if (key === "Escape") return () => (panel.isOpen ? panel.close() : editor.discard());
  if (!altKey || ctrlKey) return null; // With Ctrl it is AltGr, which types letters.
  const choice = panel.choices[code.replace("Digit", "") - 1];
  if (choice) return () => editor.take(choice);
  return {
    ArrowDown: () => review.go(review.neighbour(1)),
    ArrowUp: () => review.go(review.neighbour(-1)),
    n: () => review.go(review.next(isDoubtful)),
    c: () => panel.showCandidates(),
    x: () => panel.showContext(),
    m: () => editor.row.match && editor.take(editor.row.match.translation),
    p: () => editor.insertMissing(),
    s: () => editor.moveLikeliestSpan(),
    g: () => askForTerm(review),
    z: () => review.undo(),
    // On a Mac, and in other scripts, the key's place has to stand in for its letter.
  }[/^([a-z]|Arrow\w+)$/.test(key) ? key : code.replace("Key", "").toLowerCase()];
}

function sourceSelection() {
  const selection = getSelection();
  return selection.anchorNode?.parentElement?.closest(".source, .target") ? selection.toString().trim() : "";
}

function askForTerm({ editor }) {
  $("term").value = sourceSelection();
  $("term-translation").value = editor.box.value.slice(...(editor.selection ?? [0, 0]));
  $("term-dialog").showModal();
}

async function saveTerm(review) {
  const body = { term: $("term").value, translation: $("term-translation").value };
  await call(`${review.path}/terms`, { method: "PUT", body });
  review.refresh();
  review.editor.focus();
}
