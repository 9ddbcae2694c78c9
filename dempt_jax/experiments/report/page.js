"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Creates an element. Strings among the children become text nodes, so none is read as markup.
function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "line", "text", "polyline", "circle", "title"].includes(tag);
  const node = drawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

data.table.forEach((row, r) => {
  const kind = (c) => (c > data.table[0].indexOf("System") ? { class: "number" } : {});
  byId("results").append(make("tr", {}, row.map((cell, c) => make(r ? "td" : "th", kind(c), cell))));
});
for (const note of data.notes) byId("notes").append(make("li", {}, note));
