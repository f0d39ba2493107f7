// Shows what the address asks for. Text is only ever set through textContent.
const PAGE_ROWS = 50;
const MOST_NAMED = 30; // points of the map
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { rows, columns } = data;
const form = byId("controls");
const control = (name) => form.querySelector(`[name="${name}"]`);
const address = () => new URLSearchParams(location.hash.slice(1));

function add(parent, tag, text, properties = {}) {
  const node = parent.appendChild(Object.assign(document.createElement(tag), properties));
  if (text != null) node.textContent = text;
  return node;
}

const format = (value, digits) => (value.toPrecision?.(digits).replace(/.*e\+.*/, Number) ?? value);
const linkTo = (parent, name, id) => add(parent, "a", name, { href: `#material=${id}` });

// A heading such as "E_coh (eV)" gets its subscript.
function addHeading(parent, heading) {
  const [, symbol, below, rest] = heading.match(/^(?:(\p{L})_(\w+))?(.*)$/su);
  if (symbol) parent.append(symbol), add(parent, "sub", below);
  parent.append(rest);
}

// Files

function download(name, suffix, href) {
  const stem = name.replace(/[^\w.+-]+/g, "_").replace(/^[._+-]+/, "").slice(-100);
  Object.assign(document.createElement("a"), { href, download: `${stem}.${suffix}` }).click();
}

function saveCsv(name, headings, lines) {
  // A spreadsheet would run text that starts like a formula.
  const cell = (v) => (typeof v === "string" ? `"${v.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"` : v ?? "");
  const text = [headings, ...lines].map((line) => `${line.map(cell).join(",")}\n`).join("");
  download(name, "csv", URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" })));
}

// Figures

function records(table) {
  const wholes = Object.entries(table).map(([name, c]) => [name, c.$shape ? c : { $shape: [c.length], values: c }]);
  const length = Math.max(...wholes.map(([, c]) => c.$shape.at(-1)));
  const count = length * Math.max(...wholes.map(([, c]) => (c.$shape.length > 1 ? c.$shape[0] : 1)));
  const at = ({ $shape, values }, i) => values[$shape[1] === 1 ? Math.floor(i / length) : i % values.length];
  return Array.from({ length: count }, (_, i) => Object.fromEntries(wholes.map(([name, c]) => [name, at(c, i)])));
}

async function draw(node, figure, changes) {
  const spec = { ...data.style, ...figure.spec, data: { values: records(figure.table) }, ...changes };
  return (await vegaEmbed(node, structuredClone(spec), { actions: false, ast: true, renderer: "svg" })).view;
}

function addFigure(parent, figure, owner, size = {}) {
  const frame = add(parent, "figure");
  const picture = add(add(frame, "div", null, { role: "img", ariaLabel: figure.title }), "div");
  const caption = add(frame, "figcaption");
  add(caption, "b", `${figure.title}. `);
  caption.append(`${figure.caption} `);
  const [buttons, name] = [add(caption, "span", null, { className: "saving" }), `${owner} ${figure.name}`];
  const offer = (kind, onclick) => add(buttons, "button", kind, { type: "button", ariaLabel: `${figure.title} as ${kind}`, onclick });
  for (const kind of ["svg", "png"]) {
    offer(kind.toUpperCase(), async () => {
      const view = await draw(document.createElement("div"), figure, { title: (figure.name === figure.title ? name : owner).replace(/\p{C}/gu, " ") });
      download(name, kind, await view.toImageURL(kind, kind === "png" ? 6 : 1));
      view.finalize();
    });
  }
  const headings = Object.keys(figure.table).map((key) => figure.headings?.[key] ?? key);
  if (!figure.picture) offer("CSV", () => saveCsv(name, headings, records(figure.table).map(Object.values)));
  return () => draw(picture, figure, figure.picture ? {} : { width: picture.clientWidth, ...size });
}

// Sections

function addTable(parent, { headers, rows: lines, across }) {
  const table = add(parent, "table", null, { className: headers.length > 4 || across ? "cards" : "" });
  const isNumber = (i) => lines.some((line) => /^[-±]? ?\d/.test(line[i])) && lines.every((line) => /^([-±]? ?\d|–?$)/.test(line[i]));
  const kinds = (lines[0] ?? headers).map((_, i) => (isNumber(i) ? "number" : ""));
  const head = headers.length && add(add(table, "thead"), "tr");
  headers.forEach((header, i) => add(head, "th", header, { className: kinds[i], scope: "col" }));
  const body = add(table, "tbody");
  for (const line of lines) {
    const row = add(body, "tr");
    line.forEach((text, i) => (add(row, "td", text, { className: kinds[i] }).dataset.label = headers[i] ?? ""));
  }
}

function addSections(parent, sections, owner) {
  const drawings = [];
  for (const { title, blocks } of sections) {
    const section = add(parent, "section");
    if (title) add(section, "h2", title);
    let gallery = null;
    for (const block of blocks) {
      if (block.spec) {
        gallery ??= add(section, "div", null, { className: "figures" });
        drawings.push(addFigure(gallery, block, owner ?? title));
      } else if (block.headers) addTable(block.beside ? gallery : section, block);
      else if (block.items) {
        const list = add(section, block.numbered ? "ol" : "ul");
        for (const item of block.items) add(list, "li", item);
      } else if (typeof block === "string") add(section, "p", block);
      else {
        const [[className, text]] = Object.entries(block);
        const paragraph = add(section, "p", text, { className });
        if (block.advice) add(paragraph, "br"), add(paragraph, "b", "What to try. "), paragraph.append(block.advice);
      }
      if (!block.spec) gallery = null;
    }
  }
  return Promise.all(drawings.map((each) => each())); // once the layout has given them their widths
}

async function unpack(index) {
  const [text, numbers] = byId("packs").textContent.split("\n")[Math.floor(index / data.packing.size)].split(" ").map((part) => {
    const bytes = Uint8Array.from(atob(part), (char) => char.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  });
  const planes = new Uint8Array(await numbers.arrayBuffer());
  const bits = new Int32Array(planes.length / 3);
  for (let i = 0, slope = 0, sum = 0; i < bits.length; i++) {
    const step = planes[i] | (planes[i + bits.length] << 8) | (planes[i + 2 * bits.length] << 16);
    bits[i] = (sum += slope += (step >> 1) ^ -(step & 1)) << data.packing.dropped;
  }
  let used = 0;
  const floats = new Float32Array(bits.buffer);
  const fill = (_, value) => {
    if (!value?.$shape || value.values) return value;
    const part = floats.subarray(used, (used += value.$shape.reduce((a, b) => a * b)));
    return { ...value, values: Array.from(part, (each) => +each.toPrecision(4)) };
  };
  return JSON.parse(await text.text(), fill)[index % data.packing.size];
}

// The overview

const temperatures = [...new Set(rows?.temperatures.flatMap((each) => each ?? []))].sort((a, b) => a - b);
const topics = [...new Set(rows?.warnings.flat())].sort();
const listed = rows && [
  { id: "name", heading: "Material", values: rows.name },
  ...columns.filter((each) => each.heading),
  { id: "status", heading: "Status", values: rows.status },
  ...(topics.length ? [{ id: "warnings", heading: "Warnings", values: rows.warnings.map((each) => each.join(", ") || null) }] : []),
];
const measured = columns?.filter((each) => each.label);
const setting = (name) => control(name).value;
const atTemperature = (column, text) => (column.series ? `${text} at ${setting("T")} K` : text);
let kept = [];
let page = 0;
let map = null;

function valueOf(column, n, key = "values") {
  const value = column[key]?.[n];
  return (column.series ? value?.[rows.temperatures[n]?.indexOf(+setting("T"))] : value) ?? null;
}

// Each filter gives a test of a row's number, or throws what it did not understand.
function rangeFilter(column, text) {
  const N = "([-+]?(?:\\d+\\.?\\d*|\\.\\d+)(?:e[-+]?\\d+)?)";
  const typed = text.toLowerCase().replaceAll("−", "-").replace("≤", "<=").replace("≥", ">=");
  const [, from, to] = typed.match(`^${N}\\s*(?:\\.\\.|–|-|to)\\s*${N}$`) ?? [];
  const [, sign, limit] = typed.match(`^([<>]=?)\\s*${N}$`) ?? [];
  const signs = { "<": (v) => v < +limit, "<=": (v) => v <= +limit, ">": (v) => v > +limit, ">=": (v) => v >= +limit };
  const test = signs[sign] ?? (+from <= +to && ((v) => v >= +from && v <= +to));
  if (!test) throw `${column.label}: "${text}" is not a range, and is ignored. Write >100, <5 or 2..8.`;
  return (n) => valueOf(column, n) !== null && test(valueOf(column, n));
}

function elementFilter(text) {
  const present = new Set(rows.elements.flat());
  const terms = text.replace(/(?<=\w)-/g, " ").split(/[\s,;]+/).filter(Boolean).map((word) => {
    const [, minus, first, rest] = word.match(/^([-−]?)(.?)(.*)$/);
    const symbol = first.toUpperCase() + rest.toLowerCase();
    if (!minus && !present.has(symbol)) throw `Elements: no material has "${word}", so this is ignored. Write symbols apart: Ni Sn -Pb.`;
    return [symbol, !minus];
  });
  return (n) => terms.every(([symbol, wanted]) => (rows.elements[n] ?? []).includes(symbol) === wanted);
}

function filterFor(name, text) {
  const has = (value) => (value ?? "").toLowerCase().includes(text.toLowerCase());
  if (name === "name") return (n) => has(rows.name[n]) || has(rows.formula[n]);
  if (name === "elements") return elementFilter(text);
  if (name === "status") return (n) => rows.status[n] === text;
  if (name === "warnings") return (n) => ({ none: !rows.warnings[n].length, some: rows.warnings[n].length > 0 })[text] ?? rows.warnings[n].includes(text);
  const column = columns.find((each) => `f.${each.id}` === name);
  return column && (column.label ? rangeFilter(column, text) : (n) => has(column.values[n]));
}

function select() {
  const [tests, mistakes] = [[], []];
  for (const field of form.querySelectorAll("[name]")) {
    field.ariaInvalid = null;
    try {
      if (field.value.trim()) tests.push(filterFor(field.name, field.value.trim()));
    } catch (message) {
      mistakes.push(message), (field.ariaInvalid = "true");
    }
  }
  Object.assign(byId("mistake"), { textContent: mistakes.join(" "), hidden: !mistakes.length });
  kept = [...rows.name.keys()].filter((n) => tests.every((test) => !test || test(n)));
  const [, minus, id] = setting("sort").match(/^(-?)(.*)$/);
  const column = listed.find((each) => each.id === id);
  const collator = new Intl.Collator(undefined, { numeric: true });
  kept.sort((m, n) => {
    const [a, b] = [valueOf(column, m), valueOf(column, n)];
    if (a === null || b === null) return (a === null) - (b === null); // missing values go last
    return (minus ? -1 : 1) * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  listed.forEach((each, i) => {
    byId("table").tHead.rows[0].cells[i].ariaSort = each === column ? (minus ? "descending" : "ascending") : null;
  });
}

function showRows(all) {
  page = Math.max(0, Math.min(page, Math.ceil(kept.length / PAGE_ROWS) - 1));
  const [start, body] = [all ? 0 : page * PAGE_ROWS, byId("table").tBodies[0]];
  const shown = all ? kept : kept.slice(start, start + PAGE_ROWS);
  body.replaceChildren();
  for (const n of shown) {
    const line = add(body, "tr");
    const gap = Object.keys(rows.gaps[n]).find((reason) => rows.gaps[n][reason].includes(+setting("T")));
    for (const column of listed) {
      const [value, range] = [valueOf(column, n), valueOf(column, n, "ranges")];
      const cell = add(line, "td", null, { className: column.label ? "number" : column.id });
      cell.dataset.label = atTemperature(column, column.label ?? column.heading);
      if (column.id === "name") linkTo(cell, value, rows.material_id[n]);
      else if (value === null && column.series && gap) add(cell, "a", "no value", { href: `#material=${rows.material_id[n]}`, title: gap });
      else if (value === null) cell.classList.add("missing"), cell.append("–");
      else add(cell, "span", format(value, range ? 3 : 4), { className: column.id === "status" ? value : "" });
      if (range) add(cell.firstChild, "small", ` ${format(range[0], 2)}–${format(range[1], 2)}`);
    }
  }
  for (const node of document.querySelectorAll(".at")) node.textContent = ` at\u00a0${setting("T")}\u00a0K`;
  const filtered = kept.length < rows.name.length ? ` that match, of ${rows.name.length}` : "";
  byId("shown").textContent = kept.length ? `${start + 1}–${start + shown.length} of ${kept.length}${filtered}` : "No material matches the filters.";
  for (const id of ["previous", "next"]) byId(id).hidden = kept.length <= PAGE_ROWS;
  byId("previous").ariaDisabled = start === 0;
  byId("next").ariaDisabled = start + PAGE_ROWS >= kept.length;
}

async function showMap() {
  if (!measured.length) return;
  const figure = structuredClone(data.map);
  const axes = ["x", "y"].map((key) => {
    const [column, log] = [measured.find((each) => each.id === setting(key)), control(`log${key}`).checked];
    const title = atTemperature(column, column.label);
    Object.assign(figure.spec.encoding[key], { title, scale: { padding: 24, nice: false, ...(log ? { type: "log" } : { zero: false }) } });
    return { title, value: (n) => valueOf(column, n), has: (n) => valueOf(column, n) !== null && !(log && valueOf(column, n) <= 0) };
  });
  const placed = kept.filter((n) => axes.every((axis) => axis.has(n)));
  const [x, y, name, engine, id] = [axes[0].value, axes[1].value, ...[rows.name, rows.engine_label, rows.material_id].map((c) => (n) => c[n])].map((get) => placed.map(get));
  figure.table = { name, engine, id, x, y };
  figure.headings = { x: axes[0].title, y: axes[1].title };
  figure.caption = `${placed.length} of ${kept.length} materials can be placed on these axes. A point opens its material.`;
  const [points] = figure.spec.layer;
  if (new Set(engine).size < 2) delete points.encoding.color;
  if (placed.length > MOST_NAMED) (figure.spec.layer = [points]), Object.assign(points.mark, { size: 22, opacity: 0.6 });
  byId("map").replaceChildren();
  if (!placed.length) return add(byId("map"), "p", "No material that matches has both values.");
  const earlier = map;
  map = addFigure(byId("map"), figure, data.title || "thermaflow", { height: 380 })();
  (await map).addEventListener("click", (_, item) => item?.datum?.id && (location.hash = `material=${item.datum.id}`));
  (await earlier)?.finalize();
}

const stateOf = (field) => (field.type === "checkbox" ? (field.checked ? "1" : "") : field.value);

function remember() {
  const changed = [...form.querySelectorAll("[name]")].filter((field) => stateOf(field) !== field.dataset.usual);
  const state = new URLSearchParams([...changed.map((field) => [field.name, stateOf(field)]), ...(page ? [["page", page + 1]] : [])]);
  history.replaceState(null, "", (byId("home").href = `#${state}`));
}

function update(withMap = true) {
  select(), showRows(), remember();
  return withMap && showMap();
}

function buildOverview() {
  const fill = (name, options) => options.forEach(([value, text]) => add(control(name), "option", text, { value }));
  const counts = Object.entries(Object.groupBy(rows.status, (each) => each)).sort((a, b) => b[1].length - a[1].length);
  const query = Object.keys(data.query ?? {}).length ? ` that match ${JSON.stringify(data.query)}` : "";
  byId("overview").querySelector("h1").textContent = data.title || "Overview";
  byId("counts").textContent = `${rows.name.length} material${rows.name.length === 1 ? "" : "s"}${query}: ${counts.map(([s, all]) => `${all.length} ${s}`).join(", ") || "none"}.`;
  byId("engines").textContent = data.engines.join(" ");
  byId("notes").textContent = [...new Set(columns.map((each) => each.note ?? ""))].join(" ");
  fill("status", [["", "any"], ...counts.map(([status]) => [status, status])]);
  fill("warnings", [["", "with or without"], ["none", "without"], ["some", "with any"], ...topics.map((each) => [each, each])]);
  control("warnings").parentNode.hidden = !topics.length;
  fill("T", temperatures.map((each) => [each, `${each} K`]));
  control("T").value = temperatures.toSorted((a, b) => Math.abs(a - 300) - Math.abs(b - 300))[0];
  control("T").parentNode.hidden = !temperatures.length;
  byId("table").classList.toggle("dense", listed.length > 12);
  byId("mapping").hidden = !measured.length;
  const [head, favourites] = [add(byId("table").tHead, "tr"), measured.filter((each) => each.heading)];
  for (const key of ["x", "y"]) fill(key, measured.map((each) => [each.id, each.label]));
  const count = (column) => column.values.filter((each) => each !== null).length;
  const telling = favourites.filter((each) => !each.id.startsWith("predicted_") && count(each) > Math.min(2, rows.name.length - 1));
  const up = telling.findLast((each) => each.series) ?? telling.at(-1) ?? measured[0];
  control("y").value = up?.id;
  control("x").value = (measured.find((each) => each.id.startsWith("amount_") && each.values.filter(Boolean).length > rows.name.length / 2) ?? telling.find((each) => each !== up && each.id === "debye_temperature") ?? telling.findLast((each) => each !== up) ?? up)?.id;
  control("logy").checked = up?.id === "kappa";
  for (const column of listed) {
    const name = column.label ?? column.heading;
    fill("sort", [[column.id, `${name}, rising`], [`-${column.id}`, `${name}, falling`]]);
    const button = add(add(head, "th", null, { className: column.label ? "number" : "", scope: "col" }), "button", null, { title: name });
    addHeading(button, column.heading);
    if (column.series) add(button, "span", null, { className: "at" });
    button.onclick = () => {
      control("sort").value = setting("sort") === column.id ? `-${column.id}` : column.id;
      (page = 0), update(false);
      if (byId("listing").getBoundingClientRect().top < 0) byId("listing").scrollIntoView();
    };
    if (!columns.includes(column)) continue;
    add(add(byId("ranges"), "label", `${name} `), "input", null, { name: `f.${column.id}`, placeholder: column.label ? ">100, <5 or 2..8" : "" });
  }
  for (const field of form.querySelectorAll("[name]")) field.dataset.usual = stateOf(field);
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => ((page = 0), update());
  byId("previous").onclick = () => (page--, update(false));
  byId("next").onclick = () => (page++, update(false));
  byId("save").onclick = () => {
    const ends = (c) => ["low", "high"].map((end, i) => ({ ...c, label: `${c.label}, ${end}`, values: c.ranges.map((r) => r?.map((pair) => pair?.[i])) }));
    const all = [...new Set([...listed, ...columns])].flatMap((c) => [c, ...(c.ranges ? ends(c) : [])]);
    saveCsv(`${data.title} materials`, all.map((c) => atTemperature(c, c.label ?? c.heading)), kept.map((n) => all.map((c) => valueOf(c, n))));
  };
  onbeforeprint = () => byId("overview").hidden || showRows(true);
  onafterprint = () => byId("overview").hidden || showRows();
}

function showOverview(state) {
  for (const field of form.querySelectorAll("[name]")) {
    const value = state.get(field.name) ?? field.dataset.usual;
    field[field.type === "checkbox" ? "checked" : "value"] = value;
    if (field.selectedIndex < 0) field.value = field.dataset.usual;
    if (value && field.name.startsWith("f.")) form.querySelector("details").open = true;
  }
  page = Math.trunc(state.get("page")) - 1 || 0;
  return update();
}

// Addresses

function showFailures(article) {
  for (const [advice, problems] of data.problems) {
    const section = add(article, "section");
    add(section, "h2", `${problems.length} ${[...new Set(problems.map((each) => each.status.replace("no value", "with no value at some temperature")))].join(" or ")}`);
    add(section, "p", advice, { className: "caution" });
    const list = add(section, "ul");
    for (const { name, id, property, reason } of problems) {
      linkTo(add(list, "li"), name, id).after(`, ${property.replaceAll("_", " ")}: ${reason}`);
    }
  }
}

let visits = 0;
let lastMaterial = null;

async function route() {
  const [state, visit, article] = [address(), ++visits, byId("article")];
  const id = state.get("material");
  const index = id === null ? -1 : rows?.material_id.indexOf(id) ?? -1;
  const isOverview = !!rows && id === null && !state.has("failures") && !state.has("learning");
  document.body.ariaBusy = "true";
  const sections = index >= 0 && (await unpack(index));
  if (visit !== visits) return;
  [byId("overview").hidden, article.hidden] = [!isOverview, isOverview];
  article.replaceChildren();
  const title = sections ? rows.name[index] : id !== null ? "No such material" : rows && state.has("failures") ? "Failures" : "Learning";
  const heading = isOverview ? byId("overview").querySelector("h1") : add(article, "h1", title, { tabIndex: -1 });
  document.title = `${heading.textContent} – thermaflow report`;
  if (!isOverview) scrollTo(0, 0), heading.focus();
  if (isOverview) await showOverview(state);
  else if (sections) await addSections(article, sections, title);
  else if (id !== null) add(article, "p", "This report has no material at that address.");
  else if (title === "Failures") showFailures(article);
  else await addSections(article, data.learning);
  if (visit !== visits) return;
  // Coming back, the keyboard carries on from the row that was opened.
  if (isOverview && visit > 1) (byId("table").querySelector(`a[href="#material=${lastMaterial}"]`) ?? heading).focus();
  lastMaterial = sections && id;
  document.body.ariaBusy = "false";
}

if (rows) buildOverview();
byId("home").hidden = !rows;
byId("to-failures").hidden = !data.problems?.length;
byId("to-learning").hidden = !rows || !data.learning.length;
history.scrollRestoration = "manual";
onhashchange = route;
route();
