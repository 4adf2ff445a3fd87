// Three charts over one axis of model calls, which share a cursor and a zoom.
const LAYERS = ["L0 system and pins", "L1 working set and digest", "L2 recent steps", "L3 facts"];
const FATES = ["shown", "trimmed", "pruned", "masked", "folded"];
const MARGIN = { left: 56, right: 20, top: 18, bottom: 36 };
const view = { from: 0, to: data.calls.length };

const totals = data.lines.map((line) => {
  let total = 0;
  return line.costs.map((cost) => (total += cost));
});
const lineColour = (index) => (index === data.lines.length - 1 ? "l2" : ["raw", "l3", "commit", "pruned", "l1"][index % 5]);
const visible = (values) => values.slice(view.from, view.to);
const fateAt = (item, call) => item.changes.findLast((change) => change.call <= call);

function ticks(from, to, most, least = 0) {
  const rough = Math.max((to - from) / most, least) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

// Draws the axes, and returns the scales with a layer that is clipped to the plot.
function frame(id, height, [bottom, top], yTicks, label) {
  const width = byId(id).clientWidth;
  const [wide, high] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const x = (call) => MARGIN.left + (wide * (call - view.from)) / (view.to - view.from);
  const y = (value) => MARGIN.top + (high * (top - value)) / (top - bottom);
  const area = { x: MARGIN.left, y: MARGIN.top, width: wide, height: high };
  const plot = svg("g", { "clip-path": `url(#${id}-area)` });
  const root = show(
    id,
    svg("clipPath", { id: `${id}-area` }, svg("rect", area)),
    yTicks.map((v) => svg("line", { class: "grid", x1: x(view.from), x2: x(view.to), y1: y(v), y2: y(v) })),
    yTicks.map((v) => svg("text", { x: MARGIN.left - 8, y: y(v) + 4, "text-anchor": "end" }, label(v))),
    ticks(view.from + 1, view.to, wide / 80, 1).map((n) =>
      svg("text", { x: x(n - 0.5), y: height - 20, "text-anchor": "middle" }, count(n))),
    svg("text", { x: MARGIN.left + wide / 2, y: height - 3, "text-anchor": "middle" }, "model call"),
    plot,
    svg("rect", { ...area, class: "cursor", width: 0 }),
  );
  root.setAttribute("height", height);
  const under = (event) => {
    const box = root.getBoundingClientRect();
    const call = view.from + Math.floor(((event.clientX - box.left - MARGIN.left) / wide) * (view.to - view.from));
    const value = top - ((event.clientY - box.top - MARGIN.top) / high) * (top - bottom);
    return [Math.min(view.to - 1, Math.max(view.from, call)), value];
  };
  return { root, plot, x, y, under };
}

function interact({ root, x, under }, describe, choose = () => {}) {
  let start = null;
  const cursor = (from, to) => {
    const place = { x: x(from), width: to > from ? Math.max(1.5, x(to) - x(from)) : 0 };
    for (const rect of document.querySelectorAll(".cursor")) filled(rect, place, []);
  };
  root.onpointerdown = (event) => void (start = { call: under(event)[0], left: event.clientX });
  root.onpointermove = (event) => {
    const [call, value] = under(event);
    cursor(Math.min(call, start?.call ?? call), Math.max(call, start?.call ?? call) + 1);
    const rows = describe(call, value).map((row) => html("div", {}, row));
    const tip = show("tip", html("b", {}, `Call ${count(call + 1)}`), rows);
    tip.hidden = false;
    const flip = event.clientX + tip.offsetWidth + 32 > innerWidth;
    tip.style.left = `${Math.max(0, event.clientX + (flip ? -16 - tip.offsetWidth : 16))}px`;
    tip.style.top = `${Math.min(event.clientY + 12, innerHeight - tip.offsetHeight - 8)}px`;
  };
  root.onpointerup = (event) => {
    const [call, value] = under(event);
    if (start && Math.abs(event.clientX - start.left) > 5) zoom(Math.min(call, start.call), Math.max(call, start.call) + 1);
    else choose(value);
    start = null;
  };
  root.onpointerleave = () => {
    start = null;
    byId("tip").hidden = true;
    cursor(0, 0);
  };
}

const stairs = ({ x, y }, values) =>
  values.map((value, i) => `V${y(value).toFixed(1)}H${x(view.from + i + 1).toFixed(1)}`).join("");

function stroke(chart, values, colour, attributes = {}) {
  const points = values.map((value, i) => `${chart.x(view.from + i + 0.5).toFixed(1)},${chart.y(value).toFixed(1)}`);
  chart.plot.append(svg("polyline", { class: "line", points: points.join(" "), stroke: `var(--${colour})`, ...attributes }));
}

function drawTokens() {
  const calls = visible(data.calls);
  const sizes = calls.map((call) => Math.max(sum(call.layers), byId("whole").checked ? call.uncollected : 0));
  const top = 1.05 * Math.max(data.budget, max(sizes));
  const chart = frame("tokens", 320, [0, top], ticks(0, top, 6), compact);
  for (const layer of [3, 2, 1, 0]) {
    const heights = calls.map((call) => sum(call.layers.slice(0, layer + 1)));
    // Each layer is painted over the ones above it; a gap where it is empty keeps its colour from fringing.
    const shape = stairs(chart, heights.map((height, i) => (calls[i].layers[layer] ? height : 0)));
    const d = `M${chart.x(view.from)},${chart.y(0)}${shape}V${chart.y(0)}Z`;
    chart.plot.append(svg("path", { class: "layer", d, fill: `var(--l${layer})` }));
  }
  stroke(chart, calls.map((call) => call.uncollected), "raw");
  stroke(chart, calls.map(() => data.budget), "budget", { "stroke-dasharray": "6 4" });
  data.commits.forEach((commit, index) => {
    if (commit.call < view.from || commit.call >= view.to) return;
    const marker = svg("path", { class: "marker", d: `M${chart.x(commit.call + 0.5)},16l-5,-10h10z` });
    marker.onclick = () => (showCommit(index), byId("commit-section").scrollIntoView());
    chart.root.append(marker);
  });
  interact(chart, (call) => [
    ...data.calls[call].layers.map((tokens, layer) => keyed(`l${layer}`, `${LAYERS[layer]}: ${count(tokens)}`)),
    keyed("raw", `uncollected: ${count(data.calls[call].uncollected)}`),
    ...data.commits.filter((commit) => commit.call === call).map((commit) => keyed("commit", commit.reason)),
  ]);
}

function drawCost() {
  const top = 1.05 * max(totals.map((total) => total[view.to - 1])) || 1;
  const chart = frame("cost", 260, [0, top], ticks(0, top, 5), (n) => "$" + Number(n.toPrecision(3)));
  totals.forEach((total, index) => stroke(chart, visible(total), lineColour(index)));
  interact(chart, (call) =>
    data.lines.map((line, index) => keyed(lineColour(index), `${line.policy}: ${dollars(totals[index][call])}`)));
}

function drawFates() {
  // Zoomed in, the rows that were folded for the whole range are left out.
  const active = (item) => fateAt(item, view.from)?.fate !== "folded" && item.changes[0].call < view.to;
  const rows = data.items.flatMap((item, index) => (!view.from && item.changes[0].call < view.to) || active(item) ? [index] : []);
  const marks = ticks(0, rows.length - 1, 8, 1).map((row) => row + 0.5);
  const height = Math.min(440, 14 * rows.length) + MARGIN.top + MARGIN.bottom;
  const chart = frame("fates", height, [rows.length || 1, 0], marks, (row) => `#${rows[row - 0.5] + 1}`);
  const thick = chart.y(1) - chart.y(0);
  const shapes = Object.fromEntries(FATES.map((fate) => [fate, ""]));
  rows.forEach((index, row) =>
    data.items[index].changes.forEach((change, i, changes) => {
      const [from, to] = [chart.x(change.call), chart.x(changes[i + 1]?.call ?? data.calls.length)];
      shapes[change.fate] += `M${from},${chart.y(row)}H${to}v${thick > 5 ? thick - 1 : thick}H${from}z`;
    }));
  for (const fate of FATES) chart.plot.append(svg("path", { class: fate, d: shapes[fate], fill: `var(--${fate})` }));
  const indexAt = (row) => rows[Math.min(rows.length - 1, Math.max(0, Math.floor(row)))];
  const describe = (call, row) => {
    const item = data.items[indexAt(row)];
    const change = item && fateAt(item, call);
    return change ? [`${item.address} ${item.label}`, keyed(change.fate, wording(change))] : [];
  };
  interact(chart, describe, (row) => rows.length && showItem(indexAt(row)));
}

function zoom(from, to) {
  Object.assign(view, { from, to });
  byId("reset").hidden = to - from === data.calls.length;
  show("zoom", byId("reset").hidden ? "Drag across a chart to zoom." : `Calls ${count(from + 1)} to ${count(to)}`);
  drawTokens();
  drawCost();
  drawFates();
}
