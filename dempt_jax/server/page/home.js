// The first view: a new document, and the list of those that the server has.

import { $, call, download, element, poll, reporting, showStatus } from "./common.js";
import { storedEdits } from "./edits.js";

let server = null;
let listed = "";

export function showHome(signal) {
  listed = "";
  poll(async () => {
    server ??= describe(await call("server", { signal }));
    list(await call("documents", { signal }));
    showStatus("");
    return 2000;
  }, signal);
}

function describe(found) {
  const sources = languageOptions(found.pairs.map(([source]) => source));
  $("source-lang").replaceChildren(...(sources.length > 1 ? [new Option("Detect the language", "")] : []), ...sources);
  offerTargets(found.pairs);
  $("format").append(...found.formats.map((name) => new Option(name)));
  $("formality").hidden = !found.takes_formality;
  return found;
}

function languageOptions(languages) {
  const names = new Map(languages.map(({ code, name }) => [code, name]));
  return [...names].map(([code, name]) => new Option(name, code));
}

// Lists the languages that the chosen source goes into, and keeps the last choice if it is one.
function offerTargets(pairs) {
  const source = $("source-lang").value;
  const options = languageOptions(pairs.filter(([from]) => !source || from.code === source).map(([, to]) => to));
  for (const option of options) option.selected = option.value === localStorage.getItem("target-lang");
  $("target-lang").replaceChildren(...options);
}

function list(documents) {
  if (listed === JSON.stringify(documents)) return; // Drawing it anew would lose the focus.
  listed = JSON.stringify(documents);
  $("no-documents").hidden = documents.length > 0;
  $("export").disabled = !documents.some((own) => own.approved);
  $("documents").replaceChildren(...documents.map(entry));
}

function entry({ id, name, source_lang, target_lang, formality, created, approved, edited, unapproved, pending }) {
  const unsaved = storedEdits(id).length;
  const facts = [
    `${source_lang} → ${target_lang}`,
    formality,
    new Date(created).toLocaleString([], { dateStyle: "short", timeStyle: "short" }),
    `${approved} of ${approved + unapproved} approved`,
    pending && `${pending} to translate`,
    unsaved && `${unsaved} not saved`,
  ];
  const remove = reporting(async () => {
    const losses = Object.entries({ approved, corrected: edited, unsaved }).filter(([, count]) => count);
    const lost = losses.map(([kind, count]) => `${count} ${kind}`).join(" and ");
    if (!confirm(`Delete ${name}?${lost && ` Its ${lost} sentence(s) will be lost.`}`)) return;
    await call(`documents/${id}`, { method: "DELETE" });
    list(await call("documents"));
  });
  return element(
    "li",
    { className: "line" },
    element("a", { href: `#${id}`, className: "grow", dir: "auto" }, name),
    element("span", { className: "quiet" }, facts.filter(Boolean).join(" · ")),
    element("button", { onclick: remove, ariaLabel: `Delete ${name}` }, "Delete"),
  );
}

/** The file that was refused for want of an option. A button sends it again. */
let waiting = null;

function setWaiting(file) {
  waiting = file;
  $("again").hidden = !file;
  $("again").textContent = `Try ${file?.name} again`;
}

function resetOptions() {
  $("format").value = $("encoding").value = $("column").value = "";
  $("options").open = $("retranslate").checked = false;
  setWaiting(null);
}

/** Adds a document and opens it. It returns false if another is still being sent. */
async function upload(file, encoding = null) {
  if ($("submit").disabled) return false;
  if (waiting && waiting.name !== file.name) resetOptions(); // They were chosen for that file.
  $("submit").disabled = $("choose").disabled = true;
  $("submit").textContent = "Reading …";
  try {
    server ??= describe(await call("server"));
    const limit = server.limits.max_upload;
    if (file.size > limit * 1024) throw new Error(`${file.name} has over ${limit.toLocaleString()} KiB, which is the limit.`);
    location.hash = (await call("documents", { method: "POST", body: formFor(file, encoding) })).id;
    resetOptions();
    return true;
  } catch (error) {
    $("options").open ||= error.message.includes("the option ");
    if ($("options").open) setWaiting(file);
    throw error;
  } finally {
    $("submit").disabled = $("choose").disabled = false;
    $("submit").textContent = "Translate";
  }
}

function formFor(file, encoding) {
  const names = ["source-lang", "target-lang", "formality", "format", "encoding", "column"];
  const fields = Object.fromEntries(names.map((name) => [name.replace("-", "_"), $(name).value.trim()]));
  Object.assign(fields, { file, retranslate: $("retranslate").checked }, encoding && { encoding });
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) body.append(name, value);
  return body;
}

$("new").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const text = $("text").value;
  if (!text.trim()) throw new Error("Paste some text, or choose a file.");
  const words = text.toWellFormed().match(/[\p{L}\p{M}\p{N}]{1,20}/gu) ?? ["Text"];
  if (await upload(new File([text], `${words.slice(0, 5).join(" ")}.txt`), "utf-8")) $("text").value = "";
});
$("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) $("new").requestSubmit();
};
$("source-lang").onchange = () => offerTargets(server.pairs);
$("target-lang").onchange = () => localStorage.setItem("target-lang", $("target-lang").value);
$("choose").onclick = () => $("file").click();
$("file").onchange = reporting(async () => {
  const [file] = $("file").files;
  $("file").value = "";
  if (file) await upload(file);
});
$("again").onclick = reporting(() => upload(waiting));
$("export").onclick = reporting(() => download("approved.tmx"));

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragover = (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  $("new").classList.add("dropping");
};
document.ondragleave = () => $("new").classList.remove("dropping");
document.ondrop = reporting(async (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  $("new").classList.remove("dropping");
  if ($("home").hidden) throw new Error("To add a file, go back to the list of documents.");
  if (event.dataTransfer.files.length > 1) throw new Error("Drop one file at a time.");
  if (event.dataTransfer.items[0]?.webkitGetAsEntry()?.isDirectory) {
    throw new Error("This is a folder. Drop one of its files, or translate it with `dempt decode`.");
  }
  await upload(event.dataTransfer.files[0]);
});
