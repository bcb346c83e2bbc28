// Kinds of chart. None of them knows what a factor is.

const FONT = "Helvetica, Arial, sans-serif";
const INK = "#1c2430";
const GREY = "#596472";
const UNKNOWN = "#d0d4d9";
// Okabe and Ito's colours, then three of Tol's. Shapes tell apart the categories beyond them.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222", "#332288", "#999933", "#882255"];
const BLUES = ["#f4f8fc", "#c6dbef", "#6baed6", "#2171b5", "#08306b"];
const VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];

function ramp(stops, share) {
  const place = Math.min(Math.max(share || 0, 0), 0.9999) * (stops.length - 1);
  const channel = (stop, at) => parseInt(stops[stop].slice(1 + 2 * at, 3 + 2 * at), 16);
  const below = Math.floor(place);
  const mixed = range(3).map((at) => channel(below, at) + (place % 1) * (channel(below + 1, at) - channel(below, at)));
  return `rgb(${mixed.map(Math.round)})`;
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `12px ${FONT}`;
const widest = (texts) => Math.ceil(texts.reduce((most, text) => Math.max(most, ruler.measureText(text).width), 0));

/** Text that is cut to `most` characters, and shows whole under the pointer. */
function label(x, y, text, attributes = {}, most = 40) {
  const cut = shorten(text, most);
  return svg("text", { x, y: y + 4, ...attributes }, cut, cut !== text && svg("title", {}, text));
}

const END = { "text-anchor": "end" };
const MIDDLE = { "text-anchor": "middle" };
const heading = (x, text, most) => label(x, 12, text, { "font-size": 13, "font-weight": "bold" }, most);
const rule = (x1, y1, x2, y2, stroke, attributes = {}) => svg("line", { x1, y1, x2, y2, stroke, ...attributes });
const turned = (x, y, angle) => ({ transform: `rotate(${angle} ${x} ${y})` });

function mark(x, y, radius, style, tip) {
  const [cx, cy] = [x.toFixed(1), y.toFixed(1)];
  const r = radius * 1.3;
  const outlines = [
    `m${-radius} ${-radius}h${2 * radius}v${2 * radius}h${-2 * radius}z`,
    `m0 ${-r}l${r} ${2 * r}h${-2 * r}z`,
    `m0 ${-r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z`,
  ];
  const paint = { fill: style.colour, "fill-opacity": style.opacity ?? 0.85 };
  const title = tip && svg("title", {}, tip);
  if (!style.shape) return svg("circle", { cx, cy, r: radius, ...paint }, title);
  return svg("path", { d: `M${cx} ${cy}${outlines[(style.shape - 1) % 3]}`, ...paint }, title);
}

const categoryStyle = (index) => ({ colour: COLOURS[index % COLOURS.length], shape: Math.floor(index / COLOURS.length) });
const radiusFor = (count) => (count > 2000 ? 1.7 : count > 500 ? 2.3 : 3.2);

/** The range of the values, a little widened. */
function extent(values, margin = 0.05) {
  const sorted = ascending(values);
  const [low, high] = [sorted[0] ?? 0, sorted.at(-1) ?? 1];
  const room = high > low ? (high - low) * margin : Math.abs(low) * 0.05 || 1;
  return [low - room, high + room];
}

/** Maps `domain` to pixels, and has round `ticks` as pairs of a value and its text. */
function scale([low, high], from, to, pixelsPerTick) {
  const map = (value) => from + ((value - low) / (high - low)) * (to - from);
  const rough = (high - low) / Math.max(2, Math.abs(to - from) / pixelsPerTick);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power * 1.4 >= rough);
  const first = Math.ceil(low / step);
  const values = range(Math.floor(high / step + 1e-9) - first + 1).map((index) => (first + index) * step + 0);
  map.ticks = values.map((value) => [value, number(value, 10)]);
  return map;
}

function legendOfCategories(title, names, styles) {
  const perColumn = 16;
  const column = 26 + widest(names.map((name) => shorten(name, 32)));
  return {
    width: Math.max(column * Math.ceil(names.length / perColumn), widest([shorten(title, 22)]) + 8),
    draw: (x, y) => [
      label(x, y + 6, title, { fill: GREY }, 22),
      names.map((name, at) => {
        const [left, top] = [x + column * Math.floor(at / perColumn), y + 26 + 17 * (at % perColumn)];
        return [mark(left + 5, top, 4.5, styles[at]), label(left + 15, top, name, {}, 32)];
      }),
    ],
  };
}

function legendOfRamp(title, stops, low, high) {
  return {
    width: Math.max(24 + widest([low, high]), widest([shorten(title, 22)]) + 8),
    draw: (x, y) => [
      label(x, y + 6, title, { fill: GREY }, 22),
      range(25).map((at) => svg("rect", { x, y: y + 20 + 4 * at, width: 12, height: 4.5, fill: ramp(stops, 1 - at / 24) })),
      label(x + 17, y + 24, high),
      label(x + 17, y + 116, low),
    ],
  };
}

/** Two axes around what `draw(x, y)` makes. With `categories`, the first axis has one place for each. */
function plot({ title, xLabel, yLabel, xs, ys, width = 460, height = 330, legend, categories, square }, draw) {
  const slant = categories && widest(categories.map((name) => shorten(name, 16))) + 6 > (width - 70) / categories.length;
  const extra = slant ? 0.7 * widest(categories.map((name) => shorten(name, 16))) : 0;
  const [top, bottom] = [30, height - 44];
  const y = scale(ys, bottom, top, 45);
  const left = 32 + widest(y.ticks.map(([, text]) => text));
  if (square) width = left + (bottom - top) + 12;
  const right = width - 12;
  const x = scale(categories ? [-0.6, categories.length - 0.4] : xs, left, right, 80);
  const xTicks = categories ? categories.map((name, at) => [at, name]) : x.ticks;
  return figure(
    title,
    width + (legend ? legend.width + 8 : 0),
    height + extra,
    heading(left, title, Math.floor((width - left + (legend?.width ?? 0)) / 7)),
    y.ticks.map(([at, text]) => [rule(left, y(at), right, y(at), "#eceff2"), label(left - 6, y(at), text, { ...END, fill: GREY })]),
    xTicks.map(([at, text]) => [
      rule(x(at), bottom, x(at), bottom + 4, GREY),
      label(x(at), bottom + 14, text, { fill: GREY, ...(slant ? { ...END, ...turned(x(at), bottom + 14, -40) } : MIDDLE) }, 16),
    ]),
    rule(left, bottom, right, bottom, GREY),
    label((left + right) / 2, height + extra - 10, xLabel, MIDDLE),
    label(10, (top + bottom) / 2, yLabel, { ...MIDDLE, ...turned(10, (top + bottom) / 2, -90) }),
    draw(x, y),
    legend?.draw(width + 4, top - 6),
  );
}

const pathThrough = (points, x, y) => "M" + points.map(([a, b]) => `${x(a).toFixed(1)} ${y(b).toFixed(1)}`).join("L");
const curve = (points, x, y, stroke, attributes = {}) =>
  svg("path", { d: pathThrough(points, x, y), fill: "none", stroke, "stroke-width": 2, ...attributes });

/** `series` are {name, points, dashed}. */
function lineChart({ series, dots, ...options }) {
  const all = series.flatMap((one) => one.points);
  const styles = series.map((one, at) => (one.dashed ? { colour: GREY } : categoryStyle(at)));
  const legend = series.length > 1 ? legendOfCategories("", series.map((one) => one.name), styles) : undefined;
  const limits = { xs: extent(all.map(([a]) => a), 0.02), ys: extent(all.map(([, b]) => b)) };
  return plot({ ...limits, legend, ...options }, (x, y) =>
    series.map(({ points, dashed }, at) => [
      curve(points, x, y, styles[at].colour, dashed ? { "stroke-dasharray": "4 4", "stroke-width": 1.2 } : {}),
      dots && !dashed && points.map(([a, b]) => mark(x(a), y(b), 3.5, styles[at])),
    ]),
  );
}

/** A row for each of `rows`, which are {label, value, error, colour}: a dot with its interval, or a bar. */
function rowChart({ title, xLabel, rows, bars, domain, plotWidth = 230, labelLength = 24, notes }) {
  const left = 14 + widest(rows.map((row) => shorten(row.label, labelLength)));
  const bottom = 30 + 21 * rows.length;
  const reach = rows.flatMap((row) => [row.value - (row.error || 0), row.value + (row.error || 0)]);
  const x = scale(domain ?? extent([0, ...reach]), left, left + plotWidth, plotWidth > 300 ? 80 : 52);
  const width = left + plotWidth + 20 + (notes ? widest(notes) : 0);
  return figure(
    title,
    width,
    bottom + 46,
    heading(0, title, Math.floor(width / 7)),
    x.ticks.map(([at, text]) => [
      rule(x(at), 28, x(at), bottom, at === 0 ? GREY : "#eceff2"),
      label(x(at), bottom + 12, text, { ...MIDDLE, fill: GREY }),
    ]),
    rows.map(({ label: name, value, error, colour = COLOURS[0] }, at) => {
      const y = 40 + 21 * at;
      const tip = `${name}: ${number(value, 4)}` + (error ? ` ± ${number(error, 2)}` : "");
      const bar = { x: Math.min(x(0), x(value)), y: y - 7, width: Math.abs(x(value) - x(0)), height: 14, fill: colour };
      return [
        label(left - 8, y, name, END, labelLength),
        error > 0 && rule(x(value - error), y, x(value + error), y, colour, { "stroke-width": 2 }),
        known(value) && (bars ? svg("rect", bar, svg("title", {}, tip)) : mark(x(value), y, 4, { colour, opacity: 1 }, tip)),
        notes && label(left + plotWidth + 12, y, notes[at], { fill: GREY }),
      ];
    }),
    label(left + plotWidth / 2, bottom + 32, xLabel, MIDDLE, 60),
  );
}

/** `shares[row][column]` as percentages, with the columns in `faint` greyed. */
function heatmap({ title, rows, columns, shares, faint = [], most, xLabel = "" }) {
  const [cellWidth, cellHeight] = [columns.length > 16 ? 40 : 46, rows.length > 6 ? 24 : 34];
  const long = widest(columns.map((name) => shorten(name, 24)));
  const slant = long > cellWidth - 4;
  const left = Math.max(12 + widest(rows.map((name) => shorten(name, 28))), slant ? 0.8 * long - 10 : 0);
  const bottom = 30 + cellHeight * rows.length;
  const height = bottom + (slant ? 0.66 * long + 24 : 24) + (xLabel ? 18 : 0);
  const top = most ?? Math.max(0.01, ...shares.flat().filter(known));
  return figure(
    title,
    Math.max(left + cellWidth * columns.length + 8, 1.2 * widest([title])),
    height,
    heading(0, title, 80),
    rows.map((name, row) => [
      label(left - 8, 30 + cellHeight * (row + 0.5), name, END, 28),
      shares[row].map((share, column) => {
        const [x, y, depth] = [left + cellWidth * column, 30 + cellHeight * row, share / top];
        const text = !known(share) ? "" : Math.abs(share) < 0.0005 ? "·" : (100 * share).toFixed(1);
        return [
          svg("rect", { x, y, width: cellWidth - 2, height: cellHeight - 2, rx: 2, fill: ramp(BLUES, depth) }),
          label(x + cellWidth / 2 - 1, y + cellHeight / 2 - 1, text, { ...MIDDLE, fill: depth > 0.6 ? "#fff" : INK }),
        ];
      }),
    ]),
    columns.map((name, column) => {
      const x = left + cellWidth * (column + 0.5);
      const place = slant ? { ...END, ...turned(x, bottom + 10, -40) } : MIDDLE;
      return label(x, bottom + 10, name, { ...place, fill: faint[column] ? "#a3abb5" : INK }, 24);
    }),
    label(left + (cellWidth * columns.length) / 2, height - 10, xLabel, MIDDLE, 60),
  );
}

/** How to paint each entry of a column that has `levels`, or else numbers. */
function painter(column) {
  if (!column) return { style: () => ({ colour: COLOURS[0], opacity: 0.7 }) };
  const { name, levels, values } = column;
  const or = (style) => (at) => (known(values[at]) ? style(values[at]) : { colour: UNKNOWN });
  if (levels.length > 0) {
    const gaps = values.every(known) ? [] : ["unknown"];
    const styles = [...range(levels.length).map(categoryStyle), { colour: UNKNOWN }];
    return { style: or(categoryStyle), legend: legendOfCategories(name, [...levels, ...gaps], styles) };
  }
  const sorted = ascending(values);
  const [low, high] = [quantile(sorted, 0.01), quantile(sorted, 0.99)];
  return {
    style: or((value) => ({ colour: ramp(VIRIDIS, (value - low) / (high - low)) })),
    legend: legendOfRamp(name, VIRIDIS, number(low), number(high)),
  };
}

/** `over(x, y)` draws on top of the points. */
function scatter({ xs, ys, colour, tips, over, limits, radius, ...options }) {
  const { style, legend } = painter(colour);
  const shown = range(xs.length).filter((at) => known(xs[at]) && known(ys[at]));
  return plot({ xs: extent(xs), ys: extent(ys), legend, ...limits, ...options }, (x, y) => [
    svg("g", {}, shown.map((at) => mark(x(xs[at]), y(ys[at]), radius ?? radiusFor(shown.length), style(at), tips?.[at]))),
    over?.(x, y),
  ]);
}

/** The values of each category as jittered points, under a box of their quartiles. */
function boxes({ column, values, tips, ...options }) {
  const width = Math.min(Math.max(340, 70 + 44 * column.levels.length), 1080);
  return plot({ ys: extent(values), categories: column.levels, xLabel: column.name, width, ...options }, (x, y) =>
    column.levels.map((_, level) => {
      const members = range(values.length).filter((at) => column.values[at] === level && known(values[at]));
      if (members.length === 0) return [];
      const sorted = ascending(members.map((at) => values[at]));
      const [low, median, high] = [0.25, 0.5, 0.75].map((share) => y(quantile(sorted, share)));
      const [left, right] = [x(level - 0.32), x(level + 0.32)];
      const jitter = (at) => 0.5 * (((at * 0.618034) % 1) - 0.5);
      const style = { ...categoryStyle(level), opacity: 0.7 };
      return [
        members.map((at) => mark(x(level + jitter(at)), y(values[at]), radiusFor(values.length), style, tips?.[at])),
        svg("rect", { x: left, y: high, width: right - left, height: low - high, fill: "none", stroke: INK }),
        rule(left, median, right, median, INK, { "stroke-width": 2.5 }),
      ];
    }),
  );
}
