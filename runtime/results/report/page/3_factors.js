// The sections about one set of factors.

const factorName = (set, k) => (set.labelled ? set.factors[k] : `${set.axis[0].toUpperCase()}${set.axis.slice(1)} ${set.factors[k]}`);
const activeFactors = (set) => range(set.factors.length).filter((k) => set.active[k]);
const viewName = (view) => view.name + (view.approximate ? " *" : "");

/** Sorts the categories, and takes a few whole numbers for categories too, unless the model reads them. */
function tidyColumn(column) {
  const seen = distinct(column.values.filter(known));
  const isCode = column.levels.length === 0 && !column.input && seen.length <= 8 && seen.every(Number.isInteger);
  if (column.levels.length === 0 && !isCode) return column;
  const text = (value) => (isCode ? String(value) : column.levels[value]);
  const order = seen.sort((a, b) => (isCode ? a - b : text(a).localeCompare(text(b), "en", { numeric: true })));
  const values = column.values.map((value) => (known(value) ? order.indexOf(value) : null));
  return { ...column, levels: order.map(text), values };
}

const bestOf = (values) => Math.max(0, values.indexOf(Math.max(...values.filter(known))));

function varianceSection(set) {
  const shared = { columns: set.factors, faint: set.active.map((active) => !active), xLabel: set.axis };
  const byGroup = set.views
    .filter((view) => view.groups.length > 1)
    .map((view) =>
      heatmap({
        ...shared,
        title: `${viewName(view)}, by group (%)` + (view.group_count > view.groups.length ? `: the first ${view.groups.length}` : ""),
        rows: view.groups.map((group) => group.name),
        shares: view.groups.map((group) => group.shares),
      }),
    );
  const totals = set.views.map((view) => ({ label: viewName(view), value: 100 * view.total }));
  return section(
    "Variance explained",
    `${set.active_count} of ${set.factor_count} factors are active` +
      (set.factor_count > set.factors.length ? `; the ${set.factors.length} that explain most are shown. ` : ". ") +
      (set.active.includes(false) ? "Inactive ones are named in grey. " : "") +
      "Each cell is one factor alone, so a row need not add up to its total." +
      (set.views.some((view) => view.approximate) ? " * Approximate: compare factors within that view only." : ""),
    set.notices.map(notice),
    figures(
      heatmap({ ...shared, title: "Variance explained by each factor (%)", rows: set.views.map(viewName), shares: set.views.map((view) => view.shares) }),
      rowChart({ title: "All factors together", xLabel: "Variance explained (%)", rows: totals, bars: true, plotWidth: 170,
                 notes: set.views.map((view) => percent(view.total)) }),
      byGroup,
    ),
  );
}

function scoresSection(set, columns) {
  const active = activeFactors(set);
  const names = active.map((k) => factorName(set, k));
  const r2 = (column, k) => set.associations?.tests.find((test) => test.column === column.name && test.factor === set.factors[k])?.r2 ?? 0;
  const strongest = bestOf(columns.map((column) => r2(column, active[0]) + r2(column, active[1]) / 2));
  const menus = [
    { label: "Across", options: names },
    { label: "Up", options: names, chosen: Math.min(1, names.length - 1) },
    { label: "Colour", options: [...columns.map((column) => column.name), "none"], chosen: strongest },
  ];
  const draw = (across, up, by) => {
    const [column, tips, yLabel] = [columns[by], set.labels, names[up]];
    const [xs, ys] = [set.scores[active[across]], set.scores[active[up]]];
    const against = (xLabel, values) => {
      const title = `${xLabel} by ${column.name}`;
      return column.levels.length
        ? boxes({ title, column, values, tips, yLabel: xLabel, height: 400 })
        : scatter({ title, xs: column.values, ys: values, tips, xLabel: column.name, yLabel: xLabel, height: 400 });
    };
    const pair = across === up
      ? scatter({ title: `${yLabel} in order`, xs: range(ys.length), ys, xLabel: set.sample_axis, yLabel, colour: column, tips, height: 400 })
      : scatter({ title: `${yLabel} against ${names[across]}`, xs, ys, xLabel: names[across], yLabel, colour: column, tips, height: 400 });
    return figures(pair, column && against(names[across], xs));
  };
  const shown = set.scores[0].length;
  return section(
    "Factor values",
    `Posterior means for ${shown < set.sample_count ? `a random ${whole(shown)} of ` : ""}the ${whole(set.sample_count)} ${plural(set.sample_axis)}.` +
      (columns.length ? "" : " To colour them, run famc report with --annotate FILE."),
    withMenus(menus, draw),
  );
}

const SIGNIFICANT = 0.05;

function associationsSection(set) {
  const { of_activity: ofActivity, tests } = set.associations;
  const [factors, columns] = ["factor", "column"].map((key) => distinct(tests.map((test) => test[key])));
  const r2 = (column, factor) => tests.find((test) => test.column === column && test.factor === factor).r2;
  const found = tests.filter((test) => test.fdr < SIGNIFICANT).sort((a, b) => a.p - b.p);
  const shown = set.scores[0].length;
  return section(
    "Associations",
    `How far each annotation explains ${ofActivity ? "the activity of each TF" : "each factor"}` +
      (shown < set.sample_count ? `, in a random ${whole(shown)} ${plural(set.sample_axis)}` : "") +
      `. ${whole(found.length)} of these ${whole(tests.length)} have a false discovery rate under ${SIGNIFICANT}.`,
    heatmap({ title: "Variance explained by each annotation (R², %)", rows: columns, columns: factors, most: 1, xLabel: set.axis,
              shares: columns.map((column) => factors.map((factor) => r2(column, factor))) }),
    found.length > 0 &&
      table([set.axis, "Annotation", "R²", "p", "FDR"], found.map((test) => [test.factor, test.column, percent(test.r2), number(test.p, 2), number(test.fdr, 2)])),
  );
}

function enrichmentSection(set) {
  const active = activeFactors(set);
  const draw = (at) => {
    const tests = set.enrichment[active[at]];
    const named = (test) => (set.views.length > 1 ? `${test.view}: ${test.set}` : test.set);
    const colour = (test) => (test.fdr < SIGNIFICANT ? COLOURS[test.direction === "up" ? 0 : 5] : UNKNOWN);
    return figures(rowChart({
      title: `Gene sets in ${factorName(set, active[at])}`, xLabel: "−log10 p", bars: true, labelLength: 50,
      rows: tests.map((test) => ({ label: named(test), value: -Math.log10(test.p), colour: colour(test) })),
      notes: tests.map((test) => `${test.direction}, ${whole(test.size)} members, FDR ${number(test.fdr, 2)}`),
    }));
  };
  return section(
    "Gene sets",
    `Sets whose members weigh more in a factor than other features do (up), or less (down), allowing for their correlation. Grey ones have a false discovery rate over ${SIGNIFICANT}.`,
    withMenus([{ label: "Factor", options: active.map((k) => factorName(set, k)) }], draw),
  );
}

/** The fitted process where the model exports one, and else a line through the means at each input. */
function curveFigure(set, k, input, groups) {
  const [centres, spreads] = set.trends ? [set.trends[k], set.trend_sds?.[k]] : [set.scores[k], set.sds?.[k]];
  const lines = range(groups?.levels.length ?? 1).map((level) => {
    const rows = new Map();
    input.values.forEach((place, at) => {
      if (groups && groups.values[at] !== level) return;
      if (!rows.has(place)) rows.set(place, []);
      rows.get(place).push(at);
    });
    const average = (values, place) => (values ? mean(rows.get(place).map((at) => values[at])) : 0);
    return ascending([...rows.keys()]).map((place) => [place, average(centres, place), 2 * average(spreads, place)]);
  });
  const over = (x, y) =>
    lines.map((line, level) => {
      const colour = groups ? categoryStyle(level).colour : COLOURS[5];
      const edge = (sign) => line.map(([place, centre, spread]) => [place, centre + sign * spread]);
      const band = svg("path", { d: pathThrough([...edge(1), ...edge(-1).reverse()], x, y), fill: colour, "fill-opacity": 0.18 });
      return [lines.length <= 4 && band, curve(line, x, y, colour, lines.length > 4 ? { "stroke-width": 1 } : {})];
    });
  const reach = lines.flat().flatMap(([, centre, spread]) => [centre - spread, centre + spread]);
  return scatter({ title: factorName(set, k), xs: input.values, ys: set.scores[k], xLabel: input.name, yLabel: "Value", tips: set.labels,
                   limits: { ys: extent([...set.scores[k], ...reach]) }, colour: groups, legend: undefined, radius: 2, width: 355, height: 260, over });
}

/** Both coordinates have one scale. */
function mapFigure(set, k, [across, up]) {
  const [xs, ys] = [across, up].map((column) => extent(column.values, 0.03));
  const span = Math.max(xs[1] - xs[0], ys[1] - ys[0]);
  const square = ([low, high]) => [(low + high - span) / 2, (low + high + span) / 2];
  return scatter({ title: factorName(set, k), xs: across.values, ys: up.values, xLabel: across.name, yLabel: up.name, tips: set.labels,
                   limits: { xs: square(xs), ys: square(ys) }, colour: { name: "", levels: [], values: set.scores[k] },
                   radius: Math.min(4, Math.max(1.6, 105 / Math.sqrt(across.values.length))), height: 280, square: true });
}

function covariateSections(set, columns) {
  const places = columns.filter((column) => column.input && column.levels.length === 0);
  return distinct(places.map((column) => column.input)).map((input) => {
    const coordinates = places.filter((column) => column.input === input);
    const active = activeFactors(set).slice(0, 12);
    if (coordinates.length > 1) {
      return section(`Factors over ${input}`, "Posterior means at each place.", figures(active.map((k) => mapFigure(set, k, coordinates))));
    }
    const groups = columns.find((column) => column.input && column.levels.length > 1);
    const hasBand = (set.trend_sds ?? set.sds ?? []).flat().some((sd) => sd > 0);
    const caption = (set.trends ? "Points are posterior means, and the line is the fitted process." : "Points are posterior means, and the line joins them.") +
      (hasBand ? " Its band is two posterior standard deviations on either side." : "");
    return section(`Factors along ${coordinates[0].name}`, caption + (groups ? ` There is a line for each ${groups.name}.` : ""),
                   figures(active.map((k) => curveFigure(set, k, coordinates[0], groups))));
  });
}

function weightsSection(set) {
  const active = activeFactors(set);
  const chart = (view, k) =>
    rowChart({
      title: `${factorName(set, k)} in ${view.name}`,
      xLabel: view.has_shares ? "Share of the feature that the factor makes" : "Weight",
      plotWidth: 250,
      rows: view.weights[k].map(({ label, mean, sd }) => ({ label, value: mean, error: 2 * sd, colour: COLOURS[mean < 0 ? 5 : 0] })),
    });
  const menus = [{ label: "Factor", options: active.map((k) => factorName(set, k)) }];
  return section(
    "Top weights",
    (set.views.some((view) => view.has_shares) ? "The features that are most specific to each factor." : "The largest weights by size.") +
      aboutIntervals(set.views.flatMap((view) => active.flatMap((k) => view.weights[k]))),
    withMenus(menus, (at) => figures(set.views.map((view) => chart(view, active[at])))),
  );
}

function factorSections(set, isOneOfSeveral) {
  // Free factors are labelled factor1, factor2 and so on, and the number alone fits under a column.
  const short = (name) => (set.labelled ? name : name.replace(set.axis, ""));
  set.factors = set.factors.map(short);
  for (const test of set.associations?.tests ?? []) test.factor = short(test.factor);
  const columns = set.annotations.filter((column) => distinct(column.values.filter(known)).length > 1).map(tidyColumn);
  const active = activeFactors(set);
  const isAny = active.length > 0;
  const sections = [
    varianceSection(set),
    isAny && scoresSection(set, columns),
    set.associations?.tests.length > 0 && associationsSection(set),
    isAny && [covariateSections(set, columns), weightsSection(set), set.enrichment && enrichmentSection(set)],
  ].flat(2).filter(Boolean);
  for (const one of isOneOfSeveral ? sections : []) one.querySelector("h2").append(` (${set.axis})`);
  return sections;
}
