// The timelines, the table of the hottest ops, and the roofline. Charts are drawn in screen pixels
// and redrawn on a resize, so that their text stays the same size.

const LANE = 22;
const FIRST_ROWS = 200; // a button shows the rest, because a long table is slow to lay out

const widthOf = (id) => byId(id).querySelector("h2").clientWidth;
const label = (x, y, anchor, text, kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

function show(id, ...children) {
  byId(id).querySelector(".chart")?.remove();
  byId(id).append(html("div", { class: "chart" }, children));
}

const caption = () => html("p", { class: "note caption" });
const intensity = (row) => row.computation / row.memory;
const roofWords = (row) => `${digits(row.gflops)} GFLOP/s at ${digits(intensity(row))} FLOP/B`;

// Marks overlap, so the chosen ones go to the front. A comment keeps each one's place until then.
let raised = [];

function raiseChosen() {
  for (const [place, mark] of raised) place.replaceWith(mark);
  raised = [...document.querySelectorAll(".bar.chosen, .dot.chosen")].map((mark) => {
    const [place, chart] = [document.createComment(""), mark.parentNode];
    mark.replaceWith(place);
    chart.append(mark);
    return [place, mark];
  });
}

// The graph may be out of view, so each chart says what is chosen, with a link to it.
function captionChosen(name) {
  const row = rows.get(name);
  for (const place of document.querySelectorAll(".caption")) {
    const rate = place.closest("#roofline") && row?.memory > 0 && roofWords(row);
    const figures = row && (rate || `${duration(row.milliseconds)}, ${percent(row.share)} of the time`);
    fill(place, row && [link(name), html("span", {}, figures)]);
  }
}

// Equal layers put their dots in one place. A click on the chosen dot goes to the next of its pile.
function nextInPile(event) {
  const under = document.elementsFromPoint(event.clientX, event.clientY);
  const pile = under.filter((mark) => mark.matches(".dot")).map((dot) => dot.dataset.name).sort();
  return pile[(pile.indexOf(event.target.dataset.name) + 1) % pile.length];
}

function roundTicks(end, most) {
  const power = 10 ** Math.floor(Math.log10(end / most));
  const gap = power * [1, 2, 5, 10].find((factor) => (end / power / factor) <= most);
  return Array.from({ length: Math.floor(end / gap) + 1 }, (_, n) => n * gap);
}

function drawTimelines(id, timelines, end) {
  const width = widthOf(id);
  const x = (ms) => 18 + ((width - 24) * ms) / end;
  const ticks = roundTicks(end, Math.max(2, width / 90));
  const isLong = (lane) => lane.length > 3; // such a name gets a line of its own, not the margin
  const shapes = [];
  let y = 0;
  for (const { title, end: own, lanes } of timelines) {
    shapes.push(label(0, y + 22, "start", `${title}: ${duration(own)}`, "strong"));
    y += 30;
    const height = LANE * (lanes.length + lanes.filter(([lane]) => isLong(lane)).length);
    shapes.push(ticks.map((ms) => line("grid", x(ms), y, x(ms), y + height + 2)));
    for (const [lane, bars] of lanes) {
      if (isLong(lane)) {
        shapes.push(label(22, y + 16, "start", lane));
        y += LANE;
      } else {
        shapes.push(label(12, y + 14, "end", lane));
      }
      for (const [name, start, kern, stop] of bars) {
        const size = { x: x(kern), y, width: Math.max(0.5, x(stop) - x(kern)), height: LANE - 3 };
        if (x(kern) - x(start) > 0.5) shapes.push(line("wait", x(start), y + 9, x(kern), y + 9));
        const title = svg("title", {}, `${name}: ${duration(stop - kern)}`);
        shapes.push(svg("rect", { class: `bar ${heatOf(name)}`, "data-name": name, ...size }, title));
      }
      y += LANE;
    }
  }
  shapes.push(ticks.map((ms) => label(x(ms), y + 17, "middle", ms ? duration(ms) : "0")));
  show(id, svg("svg", { height: y + 22, role: "img", "aria-label": `The ${id} timelines` }, shapes), caption());
}

function drawHottest(most = FIRST_ROWS) {
  const cell = (text, kind = "") => html("td", { class: kind }, text);
  const rate = (x) => (x ? digits(x) : "–");
  const body = data.times.rows.slice(0, most).map((row) =>
    html(
      "tr",
      { "data-name": row.name },
      cell(swatch(row.heat)),
      cell([link(row.name), html("small", {}, row.how_often && `${row.how_often}: `, row.ops)]),
      cell(duration(row.milliseconds)),
      cell(percent(row.share)),
      cell(rate(row.gflops), "wide"),
      cell(rate(row.gbytes_per_second), "wide"),
    ),
  );
  const headings = ["", UNIT, "time", "share", "GFLOP/s", "GB/s"].map((word, n) =>
    html("th", { class: n > 3 ? "wide" : "" }, word),
  );
  const table = html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, body));
  const rest = rows.size - body.length;
  const more = html("button", { class: "more" }, `Show the other ${rest}`);
  more.onclick = () => {
    const { scrollTop } = more.parentNode;
    drawHottest(Infinity);
    byId("hottest").querySelector(".scrolls").scrollTop = scrollTop;
    highlight();
  };
  show("hottest", html("div", { class: "scrolls" }, table, rest > 0 && more));
}

// A logarithmic axis over whole decades, from one pixel to another.
function decades(values, from, to) {
  const logs = values.map(Math.log10);
  const low = Math.floor(logs.reduce((a, b) => Math.min(a, b)) - 0.05);
  const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b)) + 0.15);
  const scale = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, n) => 10 ** (low + n));
  return scale;
}

function drawRoofs(x, y, { gflops, gbytes_per_second: bandwidth }) {
  const [ridge, right] = [gflops / bandwidth, x.ticks.at(-1)];
  const left = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
  const [x0, y0, x1, y1] = [x(left), y(left * bandwidth), x(ridge), y(gflops)];
  const slope = label(0, -8, "middle", `memory: ${digits(bandwidth)} GB/s`, "strong");
  const angle = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  slope.setAttribute("transform", `translate(${(x0 + x1) / 2} ${(y0 + y1) / 2}) rotate(${angle})`);
  return [
    svg("path", { class: "roof", d: `M${x0} ${y0}L${x1} ${y1}H${x(right)}` }),
    label(x(right), y1 - 20, "end", `arithmetic: ${digits(gflops)} GFLOP/s`, "strong"),
    slope,
  ];
}

function drawRoofline() {
  const dots = data.times.rows.filter((row) => row.gflops > 0 && row.memory > 0).reverse();
  byId("roofline").hidden = dots.length === 0;
  if (!dots.length) return;
  const [width, bottom, peaks] = [widthOf("roofline"), 310, data.peaks];
  const ridge = peaks ? [0.3, 3].map((k) => (k * peaks.gflops) / peaks.gbytes_per_second) : [];
  const roof = peaks ? [peaks.gflops, peaks.gflops / 5] : [];
  const x = decades([...dots.map(intensity), ...ridge], 58, width - 16);
  const y = decades([...dots.map((row) => row.gflops), ...roof], bottom, 12);
  const upright = label(-bottom / 2, 11, "middle", "GFLOP/s");
  upright.setAttribute("transform", "rotate(-90)");
  const dot = (row) => {
    const place = { cx: x(intensity(row)), cy: y(row.gflops), r: 4 + 12 * Math.sqrt(row.share) };
    const words = `${row.name}: ${roofWords(row)}`;
    return svg("circle", { class: `dot heat${row.heat}`, "data-name": row.name, ...place }, svg("title", {}, words));
  };
  const chart = svg(
    "svg",
    { height: bottom + 42, role: "img", "aria-label": "The roofline" },
    x.ticks.map((t) => [line("grid", x(t), 12, x(t), bottom), label(x(t), bottom + 17, "middle", digits(t))]),
    y.ticks.map((t) => [line("grid", 58, y(t), width - 16, y(t)), label(52, y(t) + 4, "end", digits(t))]),
    label(width / 2 + 20, bottom + 37, "middle", "arithmetic for each byte of inputs and outputs"),
    upright,
    dots.map(dot),
    peaks && svg("g", { class: "roofs" }, drawRoofs(x, y, peaks)),
  );
  const about = peaks
    ? `The roofs are this machine's float32 peaks, measured on ${count(peaks.threads, "thread")}. A dot above the slope found its data in a cache, or read only part of an input.`
    : "No peaks were measured, so there are no roofs.";
  show("roofline", note(about), chart, caption());
}

function drawCharts() {
  const { predicted, measured } = data.times;
  const end = Math.max(1e-6, ...[...predicted, ...measured].map((timeline) => timeline.end));
  byId("predicted").hidden = predicted.length === 0;
  if (predicted.length) drawTimelines("predicted", predicted, end);
  if (data.times.rows.some((row) => row.trips !== null)) {
    byId("measured").querySelector(".note").textContent =
      "Totals, not the order of events: each bar is all of a kernel's trips. A thin line is launching and waiting.";
  }
  drawTimelines("measured", measured, end);
  drawRoofline();
}
