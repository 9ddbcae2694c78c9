// The sentence browser: compares two systems sentence by sentence, with sorting and filters.
const PAGE = 100; // Sentences shown at first, and added by each click for more.
const FAINTEST = 0.25; // The smallest gain that is shaded, in nats.
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const wordsOf = (text) => [...segmenter.segment(text)].filter((word) => word.segment.trim());
let shown = PAGE;

// Marks each character of the words that are not in the longest common subsequence with `other`.
function differences(text, other) {
  const [a, b] = [text, other].map((side) => wordsOf(side).slice(0, 2000));
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length; i--; ) {
    for (let j = b.length; j--; ) {
      longest[i][j] = a[i].segment === b[j].segment
        ? longest[i + 1][j + 1] + 1
        : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  const marks = new Uint8Array(text.length);
  for (let i = 0, j = 0; i < a.length; ) {
    if (a[i].segment === b[j]?.segment) i++, j++;
    else if (j < b.length && longest[i][j + 1] >= longest[i + 1][j]) j++;
    else marks.fill(1, a[i].index, a[i].index + a[i++].segment.length);
  }
  return marks;
}

// Returns, for each character, how much context changed its token's log-probability.
function shades(text, tokens) {
  const gains = new Float32Array(text.length);
  let done = 0;
  for (const [token, gain] of tokens ?? []) {
    const start = text.indexOf(token.trim(), done);
    if (start < 0) continue;
    done = start + token.trim().length;
    if (Math.abs(gain) >= FAINTEST) gains.fill(gain, start, done);
  }
  return gains;
}

// Returns the text as nodes, with its differences from `other` marked and its gains shaded.
function marked(text, other, tokens) {
  const [marks, gains, nodes] = [differences(text, other), shades(text, tokens), []];
  for (let start = 0, end = 1; end <= text.length; end++) {
    if (marks[end] === marks[start] && gains[end] === gains[start]) continue;
    const [piece, gain] = [text.slice(start, end), gains[start]];
    const node = marks[start] ? make("mark", {}, piece) : piece;
    const style = `--strength: ${Math.min(0.1 + Math.abs(gain) / 5, 0.6)}`;
    const title = `Context changed its log-probability by ${gain.toFixed(2)}`;
    nodes.push(gain ? make("span", { class: gain > 0 ? "more" : "less", style, title }, node) : node);
    start = end;
  }
  return nodes;
}

// Replaces the options of a drop-down list, and selects the one with the index `chosen`.
function offer(id, labels, chosen) {
  byId(id).replaceChildren();
  labels.forEach((label, value) => byId(id).append(make("option", { value }, label)));
  byId(id).value = chosen;
}

function choosePair() {
  const { names, rows } = data.pairs[byId("pair").value];
  const count = rows.at(-1).place[0];
  offer("document", ["all", ...Array.from({ length: count }, (_, n) => String(n + 1))], 0);
  offer("system", names, names.includes("dempt") ? names.indexOf("dempt") : names.length - 1);
  offer("baseline", names, 0);
  byId("shading").hidden = !rows.some((row) => row.tokens.some(Boolean));
  byId("judged").hidden = byId("verdicts").hidden = !rows.some((row) => row.right);
  byId("change").value = "any";
}

function showSentences() {
  const { names, rows } = data.pairs[byId("pair").value];
  const [system, base, number] = ["system", "baseline", "document"].map((id) => Number(byId(id).value));
  const columns = byId("all").checked ? [...names.keys()] : [...new Set([base, system])];
  const gain = (row) => row.chrf[system] - row.chrf[base];
  const sign = { text: 0, gain: -1, loss: 1 }[byId("order").value];
  const wanted = byId("find").value.toLowerCase();
  const hasChange = {
    any: () => true,
    mended: ({ right }) => right?.[system] && !right[base],
    broken: ({ right }) => right?.[base] && !right[system],
  }[byId("change").value];
  const texts = (row) => [row.context, row.source, row.reference, ...columns.map((n) => row.texts[n])];
  const matches = rows
    .filter((row) => !number || row.place[0] === number)
    .filter(hasChange)
    .filter((row) => texts(row).some((text) => text.toLowerCase().includes(wanted)))
    .sort((a, b) => sign * (gain(a) - gain(b)));

  const sides = ["Context", "Source", "Reference", "Expected"]
    .filter((side) => rows.some((row) => row[side.toLowerCase()]));
  const verdict = (row, n) => (row.right ? [row.right[n] ? "✓ " : "✗ "] : []);
  const cell = (content) => make("td", { dir: "auto" }, content);
  const line = (row) => make("tr", {},
    make("td", { class: "number note" }, row.place.join(":")),
    sides.map((side) => cell(row[side.toLowerCase()])),
    columns.map((n) => cell([
      ...verdict(row, n),
      ...marked(row.texts[n], row.texts[n === base ? system : base], row.tokens[n]),
    ])),
    make("td", { class: "number" }, (gain(row) > 0 ? "+" : "") + gain(row).toFixed(1)));
  const headings = ["Place", ...sides, ...columns.map((n) => names[n]), "Gain"];
  byId("sentences").replaceChildren(
    make("tr", {}, headings.map((text) => make("th", {}, text))), ...matches.slice(0, shown).map(line));
  byId("count").textContent = `${Math.min(shown, matches.length)} of ${matches.length} sentences`;
  byId("further").hidden = shown >= matches.length;
}

if (data.pairs.length) {
  byId("browser").hidden = false;
  offer("pair", data.pairs.map(({ pair }) => pair), 0);
  byId("pair").parentNode.hidden = data.pairs.length < 2;
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
  byId("controls").addEventListener("input", (event) => {
    if (event.target.id === "pair") choosePair();
    shown = PAGE;
    showSentences();
  });
  byId("further").addEventListener("click", () => {
    shown += PAGE;
    showSentences();
  });
  choosePair();
  showSentences();
}
