const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", "#888"];
const lineNames = [...new Set(data.plots.flatMap((plot) => Object.keys(plot.lines)))];

// Returns about five evenly spaced round numbers that cover the range.
function roundTicks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((n) => n * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, n) => Number(((first + n) * step).toPrecision(10)));
}

// Draws a plot as SVG. A sweep's values are evenly spaced, as they may be names or powers of ten.
function figure({ section, title, axis, lines }) {
  const [left, right, top, bottom] = [50, 520, 10, 180];
  const points = Object.values(lines).flat();
  const range = (i) => [Math.min, Math.max].map((f) => points.reduce((a, p) => f(a, p[i]), points[0][i]));
  const swept = section === "sweeps";
  const xs = swept ? [...new Set(points.map((p) => p[0]))] : roundTicks(...range(0));
  const ys = roundTicks(...range(1));
  const share = (ticks, value) => (value - ticks[0]) / (ticks.at(-1) - ticks[0]);
  const x = (v) => left + (right - left) * (swept ? (xs.indexOf(v) + 0.5) / xs.length : share(xs, v));
  const y = (v) => bottom - (bottom - top) * share(ys, v);
  const label = (text, x, y, anchor) => make("text", { x, y, "text-anchor": anchor }, String(text));

  const svg = make("svg", { viewBox: "0 0 540 218", role: "img", "aria-label": title },
    ys.map((v) => make("line", { x1: left, x2: right, y1: y(v), y2: y(v) })),
    ys.map((v) => label(v, left - 6, y(v) + 4, "end")),
    xs.map((v) => label(v, x(v), bottom + 16, "middle")),
    label(axis, (left + right) / 2, bottom + 33, "middle"));
  const legend = make("div", { class: "legend note" });
  for (const [name, line] of Object.entries(lines).filter(([, line]) => line.length)) {
    const number = lineNames.indexOf(name);
    const colour = COLOURS[number % COLOURS.length];
    const dashed = Math.floor(number / COLOURS.length) % 2;
    const path = line.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
    svg.append(make("polyline",
      { points: path, fill: "none", stroke: colour, "stroke-width": 1.8, "stroke-dasharray": 5 * dashed }));
    for (const [a, b] of line) {
      svg.append(make("circle", { cx: x(a), cy: y(b), r: swept ? 3.5 : 2, fill: colour },
        make("title", {}, `${name}: ${b.toPrecision(4)} at ${a}`)));
    }
    const style = `color: ${colour}; border-top-style: ${dashed ? "dashed" : "solid"}`;
    legend.append(make("span", {}, make("i", { style }), name));
  }
  return make("figure", {}, make("figcaption", {}, title), svg, legend);
}

for (const plot of data.plots) {
  byId(plot.section).hidden = false;
  byId(plot.section).lastChild.append(figure(plot));
}
