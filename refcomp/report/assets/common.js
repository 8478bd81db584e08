// The data, the page's state, and the only two functions that make elements. Both take strings as
// text, never as markup. Names are keys of Maps, because an op may be called "constructor".
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const state = { pass: data.passes.length - 1, chosen: null, tab: "node" };

const kernels = new Map(Object.entries(data.kernels));
const repeats = new Map(Object.entries(data.repeats)); // the loops of a program
const orders = new Map(Object.entries(data.orders));
const rows = new Map((data.times?.rows ?? []).map((row) => [row.name, row]));
const leftOut = new Set(data.times?.left_out ?? []); // by --only-waits-and-copies
const passes = data.passes.map((pass) => ({
  ...pass,
  boxes: new Map(pass.boxes.map((n) => [data.boxes[n].name, data.boxes[n]])),
  drawing: data.drawings[pass.drawing],
  changes: new Map(Object.entries(pass.changes)),
}));

// The kernels that each op ends up in. Only a view can be in more than one.
const homes = new Map();
for (const [kernel, { members }] of kernels) {
  for (const [name] of members) {
    if (!homes.has(name)) homes.set(name, []);
    homes.get(name).push(kernel);
  }
}

const homeOf = (name) => (kernels.has(name) ? name : homes.get(name)?.[0] ?? name);
const heatOf = (name) => `heat${rows.get(homeOf(name))?.heat ?? 0}`;
const HEATS = ["below p70", "p70", "p90", "p95"];
const MARKS = { added: "+", changed: "Δ", removed: "−", fused: "∪" };
const UNIT = { jit: "kernel", engine: "task" }[data.times?.engine] ?? "op";

function filled(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(parent, ...children) {
  parent.replaceChildren();
  filled(parent, {}, children);
}

const digits = (x) => Number(x.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 6 });
const duration = (ms) => (ms < 1 ? `${digits(ms * 1000)} µs` : `${digits(ms)} ms`);
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;

function amount(x, unit) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(x, 1)) / 3));
  return `${digits(x / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

const breakable = (name) => name.split(/(?=\/)/).map((part) => [html("wbr", {}), part]);
const link = (name) => html("button", { class: "link", "data-name": name }, breakable(name));
const swatch = (heat) => html("span", { class: `swatch heat${heat}` });
const figure = (value, label) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
