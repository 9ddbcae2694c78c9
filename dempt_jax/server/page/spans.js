// Spans, such as bold words and links. A range is a start and an end in a text, or null.

import { element } from "./common.js";

const WORD = /^[\p{L}\p{M}\p{N}]+$/u;

export const rangesOf = (row, side = "target") => row.spans.map((span) => span[side]);

// The server counts code points, and JavaScript counts UTF-16 units.
export const forServer = (text, ranges) => ranges.map((range) => range?.map((n) => [...text.slice(0, n)].length) ?? null);

export function fromServer(row) {
  const inUnits = (text, range) => range?.map((n) => [...text].slice(0, n).join("").length) ?? null;
  const spans = row.spans.map(({ kind, source, target }) => ({
    kind,
    source: inUnits(row.source, source),
    target: inUnits(row.translation, target),
  }));
  return { ...row, spans };
}

/**
 * Returns the content with another text. A span loses its place if the change cuts across it.
 * `rewriting` is the number of a span whose end is being typed anew, and which takes further words.
 */
export function retyped({ text: old, spans }, text, rewriting = -1) {
  let [from, tail] = [0, 0];
  const shorter = Math.min(old.length, text.length);
  while (from < shorter && old[from] === text[from]) from += 1;
  while (tail < shorter - from && old.at(-1 - tail) === text.at(-1 - tail)) tail += 1;
  const [to, growth] = [old.length - tail, text.length - old.length];

  const isRewritten = (range, n) => range?.[1] === to && range[0] <= from && (from < to || n === rewriting);

  function moved([start, end], n) {
    const addsEnding = from === end && to === end && (n === rewriting || WORD.test(text.slice(from - 1, to + growth)));
    if (to <= start) return [start + growth, end + growth];
    if (from >= end && !addsEnding) return [start, end];
    if (from >= start && to <= end) return end + growth > start ? [start, end + growth] : null;
    const found = text.indexOf(old.slice(start, end), Math.min(from, start));
    return found < 0 ? null : [found, found + end - start];
  }

  return { text, spans: spans.map((range, n) => range && moved(range, n)), rewriting: spans.findIndex(isRewritten) };
}

/** Returns a text's nodes, with each span's kind as a class. `draw` makes a stretch's own nodes. */
export function withSpans(text, row, ranges, draw = (stretch) => [stretch]) {
  if (!ranges.some(Boolean)) return draw(text);
  const cuts = [...new Set([0, text.length, ...ranges.flatMap((range) => range ?? [])])].sort((a, b) => a - b);
  return cuts.slice(1).flatMap((end, n) => {
    const kinds = row.spans.filter((_, own) => ranges[own]?.[0] < end && end <= ranges[own][1]).map((span) => span.kind);
    const nodes = draw(text.slice(cuts[n], end));
    return kinds.length ? [element("span", { className: `span ${kinds.join(" ")}` }, ...nodes)] : nodes;
  });
}
