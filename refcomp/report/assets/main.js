// What ties the views together: one chosen node and one pass, shown by all of them.

function highlight() {
  const home = homeOf(state.chosen);
  const node = drawn.has(state.chosen) ? state.chosen : home;
  for (const element of document.querySelectorAll(".node, .edge, .bar, .dot, tbody tr")) {
    const { name, from, to } = element.dataset;
    const wanted = element.closest("#graph") ? node : home;
    element.classList.toggle("chosen", [name, from, to].includes(wanted));
  }
  raiseChosen();
  captionChosen(home);
  return node;
}

function choose(name, move = true) {
  Object.assign(state, { chosen: name, tab: "node" });
  if (passes.length && !drawn.has(name) && !drawn.has(homeOf(name))) {
    return showPass(passes.findLastIndex((pass) => pass.boxes.has(name)), "node");
  }
  const node = highlight();
  if (!passes.length) return;
  drawInspector();
  if (move) lookAt(node);
}

// To show what a pass changed, the camera goes to the change that is nearest to the chosen node.
function showPass(n, tab = "changes") {
  if (!passes[n]) return;
  Object.assign(state, { pass: n, tab: n ? tab : "node" });
  for (const [position, button] of [...byId("passes").children].entries()) {
    button.setAttribute("aria-current", position === n);
  }
  drawGraph();
  drawInspector();
  const chosen = highlight();
  const level = drawn.get(chosen)?.centre[1] ?? 0;
  const distance = (name) => Math.abs(drawn.get(name).centre[1] - level);
  const changed = [...passes[n].changes.keys()].filter((name) => drawn.has(name));
  const nearest = changed.sort((a, b) => distance(a) - distance(b))[0];
  lookAt(tab === "changes" ? nearest ?? chosen : chosen);
}

// Each dynamic dimension: its length in the profiled run, and its capacity. Either may be unknown.
function describeLengths() {
  const [lengths, capacities] = [new Map(data.times?.lengths), new Map(data.dims)];
  return [...(lengths.size ? lengths : capacities).keys()].map((name) => {
    const [length, most] = [lengths, capacities].map((known) => known.get(name)?.toLocaleString("en"));
    if (!length) return figure(`${name} ≤ ${most}`, "chosen by each call");
    return figure(`${name} = ${length}`, most ? `in this run, of up to ${most}` : "in this run");
  });
}

function drawSummary() {
  const { times } = data;
  const whole = leftOut.size === 0;
  const work = times?.rows.reduce((total, row) => total + row.computation, 0);
  const runs = times?.runs > 1 ? `median of ${times.runs} runs` : "one run";
  const engine = times?.engine === "jit" ? "JIT" : times?.engine;
  const fused = passes.at(-1)?.name === "fuse";
  fill(
    byId("summary"),
    passes.length > 0 && passes[0].name !== "fuse" && figure(String(passes[0].ops), "ops"),
    fused && figure(String(passes.at(-1).ops), "kernels"),
    describeLengths(),
    times && figure(duration(1000 * times.seconds), engine ? `on the ${engine}, ${runs}` : runs),
    whole && work > 0 && times.seconds > 0 && figure(digits(work / times.seconds / 1e9), "GFLOP/s"),
    !whole && figure(`${rows.size} of ${count(rows.size + leftOut.size, UNIT)}`, "only waits and copies"),
  );
}

function drawPasses() {
  const buttons = passes.map((pass, n) => {
    const changed = html("span", {}, pass.changes.size ? `${pass.changes.size} differ` : "no change");
    const size = pass.name === "fuse" ? count(pass.ops, "kernel") : [count(pass.ops, "op"), n > 0 && changed];
    const button = html("button", { title: pass.about }, html("b", {}, pass.title), html("small", {}, size));
    button.onclick = () => showPass(n);
    return button;
  });
  fill(byId("passes"), buttons);
}

function onKey(event) {
  if (event.target.closest("input, pre") || event.ctrlKey || event.metaKey || event.altKey) return;
  const names = [...drawn.keys()];
  const walk = (by) => {
    const at = names.indexOf(highlight());
    choose(names.at(at < 0 ? Math.min(0, by) : (at + by) % names.length));
  };
  const action = {
    ArrowLeft: () => showPass(state.pass - 1),
    ArrowRight: () => showPass(state.pass + 1),
    j: () => names.length && walk(1),
    k: () => names.length && walk(-1),
    "/": () => byId("search").focus(),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

byId("theme").onclick = () => {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
};
byId("widen").onclick = () => {
  byId("widen").setAttribute("aria-pressed", byId("workbench").classList.toggle("widened"));
  lookAt(highlight());
};
addEventListener("click", (event) => {
  const named = event.target.closest("[data-name]");
  if (!named) return;
  const isLink = named.matches(".link"); // only a link leaves the chart that it is in
  choose(named.matches(".dot.chosen") ? nextInPile(event) : named.dataset.name);
  if (isLink) byId("workbench").scrollIntoView({ block: "nearest", behavior: "smooth" });
});
addEventListener("resize", () => {
  if (data.times) drawCharts();
  if (passes.length) look();
  highlight();
});

state.chosen = data.times?.rows[0]?.name ?? null;
byId("charts").hidden = !data.times;
byId("workbench").hidden = passes.length === 0;
byId("passes").hidden = byId("tab-changes").hidden = passes.length < 2;
drawSummary();
if (data.times) {
  drawHottest();
  drawCharts();
}
if (passes.length) {
  drawPasses();
  listenToGraph();
  camera.scale = Math.min(1, byId("graph").clientWidth / (3.6 * WIDTH)); // three boxes abreast
  addEventListener("keydown", onKey);
  for (const tab of ["node", "changes"]) {
    byId(`tab-${tab}`).onclick = () => {
      state.tab = tab;
      drawInspector();
    };
  }
  showPass(state.pass, data.times ? "node" : "changes");
}
highlight();
