// The side panel: one node's trail from the user's line to its code, or what one pass changed.

const TOKENS = /(#.*|"(?:[^"\\\n]|\\.)*"|\b(?:def|for|in|if|else|while|return|lambda)\b)/;

const INPUTS = {
  input: "an input",
  carry: "a carry, which each trip hands to the next",
  row: "one row of an array for each trip",
  capture: "a value from outside the body",
};

function code(text, kind = "") {
  const colour = (word) => ({ "#": "comment", '"': "string" })[word[0]] ?? "keyword";
  const words = text.trimEnd().split(TOKENS);
  const spans = words.map((word, n) => (n % 2 ? html("span", { class: colour(word) }, word) : word));
  return html("pre", { class: kind }, spans);
}

const plain = (text, kind) => html("pre", { class: kind }, text);
const say = (...words) => html("p", {}, words);
const note = (...words) => html("p", { class: "note" }, words);
const step = (title, ...body) => html("li", {}, html("h3", {}, title), body);

function describeTime(row) {
  const rank = row.heat ? ` · ${HEATS[row.heat]}` : "";
  return html(
    "dl",
    { class: "figures" },
    figure([swatch(row.heat), duration(row.milliseconds)], `${percent(row.share)} of the time${rank}`),
    row.trips !== null && figure(row.how_often, row.trips ? `${duration(row.milliseconds / row.trips)} each` : "in this run"),
    row.computation > 0 && figure(`${digits(row.gflops)} GFLOP/s`, amount(row.computation, "FLOP")),
    row.memory > 0 && figure(`${digits(row.gbytes_per_second)} GB/s`, amount(row.memory, "B")),
  );
}

function describeFusion(name) {
  const home = homeOf(name);
  const { members, reason } = kernels.get(home);
  const others = homes.get(name)?.length - 1;
  const chips = members.map(([member, op]) => html("span", { title: member }, op));
  return [
    home === name
      ? say(members.length > 1 ? `It ends a kernel of ${members.length} ops.` : "It is alone in its kernel.")
      : say("It is fused into ", link(home), others > 0 && ` and ${count(others, "other kernel")}`, "."),
    html("div", { class: "chips" }, chips),
    say(`The kernel ends there because ${reason}.`),
  ];
}

const sentences = (facts) => facts.map(([verb, rest]) => say(`It ${verb} ${rest}.`));

function describeLoop({ facts, kernels: inside }) {
  const share = inside.reduce((total, name) => total + (rows.get(name)?.share ?? 0), 0);
  const time = rows.size > 0 && leftOut.size === 0 ? `, with ${percent(share)} of the time` : "";
  return [say(`It holds ${count(inside.length, "kernel")}${time}.`), sentences(facts)];
}

function describeNode(name) {
  const box = passes[state.pass].boxes.get(name);
  const [kernel, row, order] = [kernels.get(homeOf(name)), rows.get(homeOf(name)), orders.get(name)];
  const gone = passes.find((pass, n) => n > state.pass && pass.changes.get(name) === "removed");
  const shown = box.text.split("\n").length;
  const trail = [
    step(
      "Source",
      box.origins.length > 0 && plain(box.origins.join("\n"), box.origins.length > 2 ? "short" : "wraps"),
      html(
        "details",
        shown === 1 ? { open: "" } : {},
        html("summary", {}, `In the graph: ${box.role === "input" ? INPUTS[box.label] : count(shown, "op")}`),
        plain(box.text, shown === 1 ? "wraps" : ""),
      ),
    ),
    gone && step("Removed", say(`The ${gone.title} pass removes it. ${gone.about}`)),
    repeats.has(name) && step("Loop", describeLoop(repeats.get(name))),
    order && box.shape && step("Layout", say("Its axes are stored in the order ", html("code", {}, order[0]), `: ${order[1]}.`)),
    kernel && [
      step("Fusion", describeFusion(name)),
      kernel.facts.length > 0 && step("Writes, copies and shared code", sentences(kernel.facts)),
      step(
        "Loops",
        code(kernel.loops),
        html(
          "details",
          {},
          html("summary", {}, "The schedule that made them, and the tasks"),
          code(kernel.schedule),
          kernel.tasks.map((task) => note(task)),
        ),
      ),
      step("Generated code", code(kernel.source)),
    ],
  ];
  return [
    html("h2", {}, breakable(name)),
    note(box.type, box.role === "output" && ", a result", row && row.name !== name && ". The figures are its kernel's."),
    box.within && note("It is inside ", link(box.within), "."),
    row && describeTime(row),
    leftOut.has(homeOf(name)) && note("It neither waits nor copies, so the profile leaves it out."),
    html("ol", { class: "trail" }, trail),
  ];
}

function tally(pass) {
  const kinds = [...pass.changes.values()];
  const totals = Object.keys(MARKS).map((kind) => [kind, kinds.filter((k) => k === kind).length]);
  return totals.filter(([, total]) => total);
}

function describeChanges() {
  const [before, pass] = [passes[state.pass - 1], passes[state.pass]];
  const totals = tally(pass).map(([kind, total]) => `${total} ${kind}`);
  const entries = [...pass.changes].map(([name, kind]) => {
    const [old, now] = [before.boxes.get(name), pass.boxes.get(name)];
    const signed = (sign, box) => box.text.replace(/^/gm, `${sign} `);
    return html(
      "div",
      { class: "change" },
      html("b", {}, kind),
      link(name),
      old && plain(signed("−", old), "before wraps"),
      now && plain(signed("+", now), "after wraps"),
    );
  });
  return [
    html("h2", {}, pass.name),
    say(pass.about),
    before && note(totals.length ? `Ops: ${totals.join(", ")}.` : "It changed nothing here."),
    entries,
  ];
}

// Someone who follows a link out of a long list of changes comes back to the same place in it.
const listPlaces = new Map(); // from a pass to how far its list is scrolled
let listShown = null;

function drawInspector() {
  if (listShown !== null) listPlaces.set(listShown, byId("details").scrollTop);
  listShown = state.tab === "changes" ? state.pass : null;
  for (const tab of ["node", "changes"]) {
    byId(`tab-${tab}`).setAttribute("aria-selected", tab === state.tab);
  }
  const name = [state.chosen, homeOf(state.chosen)].find((name) => drawn.has(name));
  const hint = note("Click a node to follow it from your source line to its generated code.");
  fill(byId("details"), state.tab === "changes" ? describeChanges() : name ? describeNode(name) : hint);
  byId("details").scrollTop = listPlaces.get(listShown) ?? 0;
}
