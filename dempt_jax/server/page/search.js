// Which rows are shown, and replacing text in them.

import { $, showProblem } from "./common.js";
import { contentOf } from "./edits.js";
import { FLAGS, isDoubtful, isOpen } from "./rows.js";
import { retyped } from "./spans.js";

const inState = (state) => (row) => row.state === state;
const FILTERS = {
  "All sentences": () => true,
  "Not approved": isOpen,
  Doubtful: isDoubtful,
  Edited: inState("edited"),
  Approved: inState("approved"),
  "From the file": (row) => row.state === "kept" || row.state === "draft",
  ...Object.fromEntries(Object.entries(FLAGS).map(([flag, name]) => [name, (row) => row.flags?.includes(flag)])),
};
$("filter").append(...Object.keys(FILTERS).map((name) => new Option(name)));

const matches = (row) => {
  const text = $("find").value.toLowerCase();
  return FILTERS[$("filter").value](row) && [row.source, row.translation ?? ""].some((own) => own.toLowerCase().includes(text));
};

/** Whether a row is shown. One with an edit that is not saved always is. */
export const isWanted = (row, edit) => Boolean(edit) || matches(row);

/** Replaces the text, in exactly its case, in each translation that the filter shows. */
export async function replaceAll(review) {
  const [text, replacement] = [$("find").value, $("replacement").value];
  const { edits } = review;
  await review.keep();
  const rows = review.rows.filter((row) => text && row.state !== "kept" && matches(row) && row.translation?.includes(text));
  if (!rows.length) return showProblem("No translation that is shown has exactly this text.");
  if (rows.some((row) => edits.get(row))) return showProblem("First save or drop what is not saved.");
  const approved = rows.filter((row) => row.state === "approved").length;
  const warning = approved ? ` ${approved} will need approving again.` : "";
  if (!confirm(`Replace “${text}” with “${replacement}” in ${rows.length} sentence(s)?${warning}`)) return;
  for (const row of rows) edits.write(row, replaced(contentOf(row), text, replacement));
  $("find").value = replacement; // The changed rows stay in view.
  $("search").dispatchEvent(new Event("input"));
  const step = [];
  for (const row of rows.filter((own) => edits.get(own))) await review.track(row, edits.save(row, false), step);
}

/** Replaces one place at a time, from the end, so that each span follows its words. */
function replaced(content, text, replacement) {
  const parts = content.text.split(text);
  let result = content;
  for (let n = parts.length - 1; n > 0; n -= 1) {
    result = retyped(result, parts.slice(0, n).join(text) + replacement + parts.slice(n).join(replacement));
  }
  return { text: result.text, spans: result.spans };
}
