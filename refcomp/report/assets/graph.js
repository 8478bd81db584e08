// The graph: drawing one pass, moving the camera over it, and searching it.

const [WIDTH, HEIGHT] = data.box;
const camera = { x: 0, y: 0, scale: 1 }; // the point at the middle of the window, and the zoom
let drawn = new Map(); // from a name to its element and its centre
let matches = [];

// The font is the system's, so widths are measured.
const ruler = document.createElement("canvas").getContext("2d");
const FAMILY = getComputedStyle(document.body).fontFamily;

function textWidth(text, size) {
  ruler.font = `${size} ${FAMILY}`;
  return ruler.measureText(text).width;
}

function drawNode(box, [x, y], change) {
  const row = rows.get(box.name);
  const timed = row && state.pass === passes.length - 1;
  const shape = box.shape?.map((size) => (box.shape.length > 1 && /[-+/]/.test(size) ? `(${size})` : size)).join("×") ?? "";
  const time = timed && (row.trips === 0 ? row.how_often : duration(row.milliseconds));
  const asides = !timed ? [shape] : row.heat ? [`${HEATS[row.heat]} · ${time}`, time] : [time];
  const room = WIDTH - 24 - textWidth(box.label, "600 15px");
  const aside = asides.find((text) => textWidth(text, "12px") < room);
  return svg(
    "g",
    {
      class: `node ${box.role} ${heatOf(box.name)}${leftOut.has(homeOf(box.name)) ? " left-out" : ""}`,
      transform: `translate(${x - WIDTH / 2} ${y - HEIGHT / 2})`,
      "data-name": box.name,
      role: "button",
      tabindex: -1,
    },
    svg("title", {}, `${box.name}: ${box.type}`),
    svg("rect", { width: WIDTH, height: HEIGHT, rx: box.role === "input" ? 16 : 8 }),
    box.within && svg("path", { class: "within", d: `M-6 4V${HEIGHT - 4}` }),
    svg("text", { class: "label", x: 10, y: 20 }, box.label),
    aside && svg("text", { class: "aside", x: WIDTH - 10, y: 20 }, aside),
    svg("text", { class: "name", x: 10, y: 37 }, box.short),
    change && [svg("circle", { r: 10 }), svg("text", { class: "mark", y: 5 }, MARKS[change])],
  );
}

function drawGraph() {
  const { name, boxes, drawing, changes } = passes[state.pass];
  const list = [...boxes.values()];
  const marks = name === "fuse" ? new Map() : changes; // fusion changes nearly every node
  drawn = new Map(
    list.map((box, n) => {
      const centre = drawing.centres[n];
      return [box.name, { centre, element: drawNode(box, centre, marks.get(box.name)) }];
    }),
  );
  const edges = drawing.edges.map(([from, to, d]) =>
    svg("path", { class: "edge", d, "data-from": list[from].name, "data-to": list[to].name }),
  );
  fill(byId("scene"), edges, [...drawn.values()].map((node) => node.element));

  const tick = (name, kind) => {
    const top = (100 * drawn.get(name).centre[1]) / drawing.height;
    return html("i", { class: kind, style: `top:${top}%` });
  };
  const hot = list.filter((box) => heatOf(box.name) !== "heat0");
  hot.sort((a, b) => heatOf(a.name).localeCompare(heatOf(b.name))); // the hottest is drawn on top
  fill(
    byId("strip"),
    hot.map((box) => tick(box.name, heatOf(box.name))),
    list.filter((box) => marks.has(box.name)).map((box) => tick(box.name, "marked")),
    html("b", {}),
  );
  drawLegend(list.some((box) => marks.has(box.name)), list.some((box) => box.within));
  search();
}

function drawLegend(marked, hasBodies) {
  const steps = data.times?.percentiles ?? [];
  const entry = (...words) => html("span", {}, words);
  fill(
    byId("legend"),
    steps.length > 0 && entry(swatch(0), HEATS[0]),
    steps.map((ms, n) => ms !== steps[n + 1] && entry(swatch(n + 1), `${HEATS[n + 1]}: from ${duration(ms)}`)),
    leftOut.size > 0 && entry("Dotted: left out of the profile"),
    hasBodies && entry(html("span", { class: "swatch within" }), "inside a loop or a branch"),
    marked && entry(`${MARKS.added} added, ${MARKS.changed} changed`),
    !marked && html("span", { class: "wide" }, "Ctrl-scroll zooms"),
    !data.untangled && entry('For fewer crossings: pip install ".[explorer]"'),
  );
}

function look(changes = {}) {
  const { width, height } = byId("graph").getBoundingClientRect();
  const { drawing } = passes[state.pass];
  const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
  Object.assign(camera, changes);
  camera.scale = clamp(camera.scale, Math.min(0.2, fittingScale()), 4);
  camera.x = clamp(camera.x, 0, drawing.width);
  camera.y = clamp(camera.y, 0, drawing.height);
  const { x, y, scale } = camera;
  const shift = `${width / 2 - x * scale} ${height / 2 - y * scale}`;
  byId("scene").setAttribute("transform", `translate(${shift}) scale(${scale})`);
  const seen = height / scale / drawing.height;
  const frame = byId("strip").lastChild.style;
  frame.top = `${100 * (y / drawing.height - seen / 2)}%`;
  frame.height = `${100 * seen}%`;
}

function fittingScale() {
  const { width, height } = byId("graph").getBoundingClientRect();
  const { drawing } = passes[state.pass];
  return Math.min(1.3, width / drawing.width, height / drawing.height) || 1;
}

function fit() {
  const { drawing } = passes[state.pass];
  look({ x: drawing.width / 2, y: drawing.height / 2, scale: fittingScale() });
}

// Bring a node into view at a size that can be read, showing as much of the graph as will fit.
function lookAt(name) {
  if (fittingScale() >= 0.7) return fit();
  const { width, height } = byId("graph").getBoundingClientRect();
  const { drawing } = passes[state.pass];
  const [x, y] = (drawn.get(name) ?? drawn.values().next().value).centre;
  const scale = Math.max(camera.scale, 0.7);
  const inside = (at, window, whole) => {
    const half = window / scale / 2;
    return 2 * half >= whole ? whole / 2 : Math.max(half, Math.min(whole - half, at));
  };
  const middle = inside(y, height, drawing.height);
  const beside = drawing.centres.filter(
    (centre) => Math.abs(centre[1] - middle) < height / scale / 2,
  );
  const left = beside.reduce((least, centre) => Math.min(least, centre[0]), x);
  const right = beside.reduce((most, centre) => Math.max(most, centre[0]), x);
  const reach = Math.max(0, width / scale / 2 - 0.6 * WIDTH); // the node itself must stay in view
  look({ x: Math.max(x - reach, Math.min(x + reach, (left + right) / 2)), y: middle, scale });
}

// The point under the pointer stays where it is.
function zoom(factor, pointer) {
  const area = byId("graph").getBoundingClientRect();
  const dx = pointer ? pointer.clientX - area.left - area.width / 2 : 0;
  const dy = pointer ? pointer.clientY - area.top - area.height / 2 : 0;
  const before = camera.scale;
  look({ scale: before * factor });
  const moved = 1 / before - 1 / camera.scale;
  look({ x: camera.x + dx * moved, y: camera.y + dy * moved });
}

const pan = (dx, dy) => look({ x: camera.x + dx / camera.scale, y: camera.y + dy / camera.scale });

function search() {
  const words = byId("search").value.trim().toLowerCase();
  const has = (box) => [box.text, ...box.origins].some((s) => s.toLowerCase().includes(words));
  const boxes = [...passes[state.pass].boxes.values()];
  matches = words ? boxes.filter(has).map((box) => box.name) : [];
  const found = new Set(matches);
  for (const [name, { element }] of drawn) {
    element.classList.toggle("match", found.has(name));
    element.classList.toggle("faded", words !== "" && !found.has(name));
  }
  byId("found").textContent = words ? `${matches.length} found` : "";
}

function nextMatch() {
  if (!matches.length) return;
  const next = (matches.indexOf(state.chosen) + 1) % matches.length;
  choose(matches[next]);
  byId("found").textContent = `${next + 1} of ${matches.length}`;
}

function listenToGraph() {
  const graph = byId("graph");
  const pointers = new Map();
  let travelled = 0;
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  graph.addEventListener("pointerdown", (event) => {
    if (event.button === 0) pointers.set(event.pointerId, event);
    travelled = 0;
  });
  addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    if (other) zoom(apart(event, other) / (apart(last, other) || 1), other);
    else pan(last.clientX - event.clientX, last.clientY - event.clientY);
    travelled += apart(event, last);
    pointers.set(event.pointerId, event);
  });
  for (const kind of ["pointerup", "pointercancel"]) {
    addEventListener(kind, (event) => pointers.delete(event.pointerId));
  }
  graph.addEventListener("click", (event) => {
    event.stopPropagation(); // a node that was clicked is in view, so the camera stays
    const node = event.target.closest(".node");
    if (node && travelled < 5) choose(node.dataset.name, false);
  });
  graph.addEventListener(
    "wheel",
    (event) => {
      const [before, step] = [{ ...camera }, event.deltaMode ? 20 : 1];
      if (event.ctrlKey || event.metaKey) {
        event.preventDefault();
        return zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY * step)) / 100), event);
      }
      if (camera.scale <= fittingScale()) return; // all of it is in view, so the page scrolls
      pan(event.deltaX * step, event.deltaY * step);
      if (camera.x !== before.x || camera.y !== before.y) event.preventDefault();
    },
    { passive: false },
  );
  byId("strip").onclick = (event) => {
    const { top, height } = byId("strip").getBoundingClientRect();
    look({ y: ((event.clientY - top) / height) * passes[state.pass].drawing.height });
  };
  byId("zoom-in").onclick = () => zoom(1.3);
  byId("zoom-out").onclick = () => zoom(1 / 1.3);
  byId("fit").onclick = fit;
  byId("search").oninput = () => {
    search();
    if (matches.length) lookAt(matches[0]);
  };
  byId("search").addEventListener("keydown", (event) => {
    if (event.key === "Enter") nextMatch();
    if (event.key === "Escape") {
      event.preventDefault(); // the matches stay, and the other keys work again
      event.target.blur();
    }
  });
}
