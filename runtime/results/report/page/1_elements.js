// Elements and text. Labels only ever become text nodes, so nothing in a user's file is read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node || typeof child === "string") node.append(child);
  }
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const range = (count) => Array.from({ length: count }, (_, index) => index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const distinct = (values) => [...new Set(values)];
const known = (value) => Number.isFinite(value);
const whole = (value) => Math.round(value).toLocaleString("en-US");
const percent = (share) => (known(share) ? `${(100 * share).toFixed(1)}%` : "");
const plural = (noun) => noun + (/(s|x|ch|sh)$/.test(noun) ? "es" : "s");
const shorten = (text, most) => ([...text].length > most ? [...text].slice(0, most - 1).join("") + "…" : text);

function number(value, digits = 3) {
  if (!known(value)) return "";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e12)) return Number(value.toPrecision(digits)).toExponential();
  return value.toLocaleString("en-US", { maximumSignificantDigits: digits });
}

function quantile(sorted, share) {
  const place = share * (sorted.length - 1);
  const below = sorted[Math.floor(place)];
  return below + (place % 1) * (sorted[Math.ceil(place)] - below);
}

const ascending = (values) => values.filter(known).sort((a, b) => a - b);

/** For a caption. A point estimate has no sd, nor has what the data cannot identify. */
function aboutIntervals(estimates) {
  const count = estimates.filter(({ sd }) => sd > 0).length;
  if (count === 0) return "";
  return " Lines reach two posterior standard deviations on either side" + (count < estimates.length ? ", where there is one." : ".");
}

const section = (title, caption, ...children) =>
  html("section", {}, html("h2", {}, title), caption && html("p", { class: "quiet" }, caption), children);
const notice = (text) => html("p", { class: "notice" }, text);
const figures = (...children) => html("div", { class: "figures" }, children);
const folded = (title, ...children) => html("details", {}, html("summary", {}, title), children);

function table(header, rows) {
  const line = (tag) => (cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "scroll" }, html("table", {}, line("th")(header), rows.map(line("td"))));
}

/** Menus above what `draw` makes of their choices, which it gets as positions. */
function withMenus(menus, draw) {
  const selects = menus.map(({ options, chosen = 0 }) => {
    const select = html("select", {}, options.map((option) => html("option", {}, option)));
    select.selectedIndex = chosen;
    return select;
  });
  const result = html("div");
  const redraw = () => result.replaceChildren(draw(...selects.map((select) => select.selectedIndex)));
  for (const select of selects) select.addEventListener("change", redraw);
  redraw();
  const labels = menus.map((menu, at) => menu.options.length > 1 && html("label", {}, menu.label, selects[at]));
  return html("div", {}, html("div", { class: "controls" }, labels), result);
}

/** A drawing with a button that saves it. All its styles are attributes, so the file stands alone. */
function figure(title, width, height, ...children) {
  const drawing = svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    svg("rect", { width, height, fill: "#fff" }),
    svg("g", { "font-family": FONT, "font-size": 12, fill: INK }, children),
  );
  const button = html("button", {}, "Save SVG");
  button.addEventListener("click", () => {
    // XML has no way to write most control characters.
    const text = new XMLSerializer().serializeToString(drawing).replace(/[\0-\x08\v\f\x0e-\x1f]/g, "\ufffd");
    const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
    html("a", { href, download: `${title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80)}.svg` }).click();
  });
  return html("figure", {}, drawing, button);
}
