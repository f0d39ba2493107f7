// Draws the figures that figures.py describes. Every style is an attribute, so a saved SVG
// looks the same on its own.
"use strict";

const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"];
const WIDTH = 430;

function svg(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  parent?.append(node);
  return node;
}

function formatNumber(value) {
  return Math.abs(value) >= 1000 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

function makeScale(axis, values, start, end, margin) {
  const warp = axis.log ? Math.log10 : (value) => value;
  let [low, high] = axis.zero ? [0, 0] : [Infinity, -Infinity];
  for (const value of values) {
    if (value === null || !Number.isFinite(warp(value))) continue;
    low = Math.min(low, warp(value));
    high = Math.max(high, warp(value));
  }
  if (low > high) [low, high] = [0, 1];
  margin ??= 0.04 * (high - low) || 0.05 * Math.abs(high) || 1;
  if (!(axis.zero && low === 0)) low -= margin;
  high += margin;
  const scale = (value) => start + ((warp(value) - low) / (high - low)) * (end - start);
  scale.ticks = axis.ticks ?? roundTicks(low, high, axis.log);
  return scale;
}

function roundTicks(low, high, log) {
  let values = [];
  if (log) {
    const factors = high - low > 2.5 ? [1] : [1, 2, 5];
    for (let power = Math.floor(low); power <= high; power += Math.ceil((high - low) / 7)) {
      values.push(...factors.map((factor) => factor * 10 ** power));
    }
    values = values.filter((value) => Math.log10(value) >= low && Math.log10(value) <= high);
  } else {
    const unit = 10 ** Math.floor(Math.log10((high - low) / 6));
    const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= (high - low) / 6);
    for (let n = Math.ceil(low / step); n * step <= high; n++) values.push(n * step);
  }
  return values.map((value) => [value, formatNumber(value)]);
}

function drawSeries(root, each, color, x, y) {
  const at = (ys, i) => (ys[i] === null ? [NaN] : [x(each.x[i]), y(ys[i])]);
  const indices = (ys) => [...each.x.keys()].filter((i) => at(ys, i).every(Number.isFinite));
  if (each.kind === "line") {
    for (const ys of [each.y, ...(each.more ?? [])]) {
      const points = indices(ys).map((i) => at(ys, i).map((v) => v.toFixed(1)).join(",")).join(" ");
      svg(root, "polyline", { points, fill: "none", stroke: color, "stroke-width": 1.5 });
    }
    if (!each.errors) return;
  }
  for (const i of indices(each.y)) {
    const [cx, cy] = at(each.y, i);
    if (each.errors) {
      const [top, bottom] = [y(each.y[i] + each.errors[i]), y(each.y[i] - each.errors[i])];
      const d = `M${cx - 4},${top}h8M${cx},${top}V${bottom}M${cx - 4},${bottom}h8`;
      svg(root, "path", { d, stroke: color });
    }
    const mark = each.kind === "bars"
      ? svg(root, "rect", { x: Math.min(cx, x(0)), y: cy - 6, width: Math.abs(cx - x(0)), height: 12, fill: color })
      : svg(root, "circle", { cx, cy, r: each.y.length > 150 ? 2 : 3.2, fill: color, "fill-opacity": 0.75 });
    svg(mark, "title", {}, `${each.labels?.[i] ?? ""} (${each.x[i]}, ${each.y[i]})`.trim());
    if (each.show_labels) {
      const side = cx > WIDTH * 0.8 ? -1 : 1;
      const anchor = side > 0 ? "start" : "end";
      svg(root, "text", { x: cx + 6 * side, y: cy + 4, fill: color, "text-anchor": anchor }, each.labels[i]);
    }
  }
}

function drawChart(figure) {
  const named = figure.series.filter((each) => each.name);
  const categories = figure.y.ticks;
  const left = categories ? Math.min(220, 16 + 6 * Math.max(...categories.map(([, name]) => name.length))) : 58;
  const legend = [];
  let [legendX, top] = [left, 28];
  for (const each of named) {
    const width = 26 + 6 * each.name.length;
    if (legend.length === 0 || legendX + width > WIDTH) [legendX, top] = [left, top + 15];
    legend.push([each, legendX, top - 8]);
    legendX += width;
  }
  const bottom = categories ? Math.max(150, top + 18 * categories.length) : top + 235;
  const [right, height] = [WIDTH - 14, bottom + 42];
  const root = svg(null, "svg", {
    width: WIDTH, height, viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": figure.title,
    "font-family": "sans-serif", "font-size": 11,
  });
  svg(root, "rect", { width: WIDTH, height, fill: "white" });
  svg(root, "text", { x: left, y: 17, "font-size": 13, "font-weight": "bold" }, figure.title);

  let xs = figure.series.flatMap((each) => each.x);
  let ys = figure.series.flatMap((each) => [
    each.y, ...(each.more ?? []), (each.errors ?? []).flatMap((e, i) => [each.y[i] - e, each.y[i] + e]),
  ].flat());
  if (figure.diagonal) xs = ys = xs.concat(ys);
  const x = makeScale(figure.x, xs, left, right, figure.x.ticks ? 0 : undefined);
  const y = makeScale(figure.y, ys, bottom, top, categories ? 0.7 : undefined);
  for (const [value, label] of x.ticks) {
    svg(root, "path", { d: `M${x(value)},${top}V${bottom}`, stroke: "#e3e6ea" });
    svg(root, "text", { x: x(value), y: bottom + 14, "text-anchor": "middle" }, label);
  }
  for (const [value, label] of y.ticks) {
    if (!categories) svg(root, "path", { d: `M${left},${y(value)}H${right}`, stroke: "#e3e6ea" });
    svg(root, "text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, label);
  }
  svg(root, "text", { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }, figure.x.label);
  const turn = `translate(13,${(top + bottom) / 2}) rotate(-90)`;
  svg(root, "text", { transform: turn, "text-anchor": "middle" }, figure.y.label);
  if (figure.diagonal) {
    svg(root, "path", { d: `M${left},${bottom}L${right},${top}`, stroke: "#888", "stroke-dasharray": "4 3" });
  }
  const colorOf = (each) => COLORS[figure.series.indexOf(each) % COLORS.length];
  for (const each of figure.series) drawSeries(root, each, colorOf(each), x, y);
  svg(root, "rect", { x: left, y: top, width: right - left, height: bottom - top, fill: "none", stroke: "#444" });
  for (const [each, atX, atY] of legend) {
    svg(root, "rect", { x: atX, y: atY - 8, width: 9, height: 9, fill: colorOf(each) });
    svg(root, "text", { x: atX + 13, y: atY }, each.name);
  }
  return root;
}

async function saveChart(chart, name, format) {
  let blob = new Blob([new XMLSerializer().serializeToString(chart)], { type: "image/svg+xml" });
  if (format === "png") {
    const image = new Image();
    image.src = URL.createObjectURL(blob);
    await image.decode();
    const canvas = new OffscreenCanvas(4 * image.width, 4 * image.height);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    blob = await canvas.convertToBlob();
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.${format}`;
  link.click();
}
