// The first view: a new document, and the list of those that the server has.

import { $, call, download, element, poll, reporting, showStatus } from "./common.js";

let server = null;
let listed = "";

export function showHome(signal) {
  poll(async () => {
    server ??= describe(await call("server", { signal }));
    list(await call("documents", { signal }));
    showStatus("");
    return 2000;
  }, signal);
}

function describe(found) {
  $("pair").replaceChildren(...found.pairs.map(([a, b], n) => new Option(`${a.name} → ${b.name}`, n)));
  $("format").append(...found.formats.map((name) => new Option(name)));
  return found;
}

function list(documents) {
  if (listed === JSON.stringify(documents)) return; // Drawing it anew would lose the focus.
  listed = JSON.stringify(documents);
  $("no-documents").hidden = documents.length > 0;
  $("export").disabled = !documents.some((own) => own.approved);
  $("documents").replaceChildren(...documents.map(entry));
}

function entry({ id, name, source_lang, target_lang, created, approved, unapproved, pending }) {
  const facts = [
    `${source_lang} → ${target_lang}`,
    new Date(created).toLocaleString([], { dateStyle: "short", timeStyle: "short" }),
    `${approved} of ${approved + unapproved} approved`,
    pending && `${pending} to translate`,
  ];
  const remove = reporting(async () => {
    if (!confirm(`Delete ${name}, with its ${approved} approved sentence(s)?`)) return;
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

async function upload(file, encoding = $("encoding").value.trim()) {
  server ??= describe(await call("server"));
  const limit = server.limits.max_upload;
  if (file.size > limit * 1024) throw new Error(`${file.name} has over ${limit.toLocaleString()} KiB, which is the limit.`);
  const [source, target] = server.pairs[$("pair").value];
  const fields = { source_lang: source.code, target_lang: target.code, encoding, file };
  Object.assign(fields, { format: $("format").value, retranslate: $("retranslate").checked });
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  $("submit").disabled = $("choose").disabled = true;
  $("submit").textContent = "Reading …";
  try {
    location.hash = (await call("documents", { method: "POST", body })).id;
  } catch (error) {
    if (error.message.includes("the option ")) $("options").open = true;
    throw error;
  } finally {
    $("submit").disabled = $("choose").disabled = false;
    $("submit").textContent = "Translate";
  }
}

$("new").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const text = $("text").value;
  if (!text.trim()) throw new Error("Paste some text, or choose a file.");
  const words = text.toWellFormed().match(/[\p{L}\p{M}\p{N}]{1,20}/gu) ?? ["Text"];
  await upload(new File([text], `${words.slice(0, 5).join(" ")}.txt`), "utf-8");
  $("text").value = "";
});
$("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("new").requestSubmit();
};
$("choose").onclick = () => $("file").click();
$("file").onchange = reporting(async () => {
  const [file] = $("file").files;
  $("file").value = "";
  if (file) await upload(file);
});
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
  await upload(event.dataTransfer.files[0]);
});
