// The other sections, and the page's order.

const ENDINGS = { converged: "Converged", max_steps: "Stopped at its step limit", diverged: "Diverged", interrupted: "Interrupted",
                  stalled: "Stalled short of its optimum", stopped_early: "Stopped early" };
const modelName = (path) => path.replace(/^.*\//, "").replace(/\.fam$/, "");
const figureOf = (text, digits = 3) => number(parseFloat(text), digits);

function inputsSection(fit) {
  const overlap = (axis) =>
    html("div", {}, `${axis.name}: ${whole(axis.matched)} of ${whole(axis.size)}` +
                    (axis.in_file > axis.matched ? ` (${whole(axis.in_file - axis.matched)} more in the file were dropped)` : ""));
  const rows = fit.inputs.map((input) => [
    input.name,
    [input.source || "its default", input.notes.map((note) => html("div", { class: "quiet" }, note))],
    input.axes.map(overlap),
    percent(input.missing / input.entries),
  ]);
  return section("Inputs", "", rows.length > 0 && table(["Input", "From", "Labels covered", "Missing"], rows), fit.sets[0] && coverage(fit.sets[0]));
}

/** A strip for each view, filled as far as each sample is observed. */
function coverage(set) {
  if (set.views.every((view) => view.missing.every((share) => share === 0))) return null;
  const left = 12 + widest(set.views.map((view) => shorten(view.name, 28)));
  const [span, bottom] = [720, 30 + 28 * set.views.length];
  const legend = legendOfCategories("", ["observed", "missing"], [{ colour: COLOURS[0] }, { colour: "#e4e7eb" }]);
  const strip = ({ name, missing }, row) => [
    label(left - 8, 42 + 28 * row, name, END, 28),
    svg("rect", { x: left, y: 30 + 28 * row, width: span, height: 24, fill: "#e4e7eb" }),
    missing.map((share, at) =>
      svg("rect", { x: left + (span * at) / missing.length, y: 30 + 28 * row + 24 * share, width: span / missing.length,
                    height: 24 * (1 - share), fill: COLOURS[0], "shape-rendering": "crispEdges" })),
  ];
  const title = "The share of each view that was observed";
  return figure(title, left + span + 16 + legend.width, bottom + 24, heading(0, title, 60), set.views.map(strip),
                label(left + span / 2, bottom + 10, `${set.sample_axis}, in the fit's order`, MIDDLE), legend.draw(left + span + 14, 10));
}

function traceSection(fit) {
  const points = fit.trace.filter(([, value]) => known(value));
  const yLabel = fit.kl_weight === 1 ? "ELBO (nats)" : "Weighted objective (nats)";
  const chart = (title, shown) => lineChart({ title, xLabel: "Step", yLabel, series: [{ points: shown }], width: 540, height: 280 });
  return section(
    "Optimisation",
    `${ENDINGS[fit.status]} after ${whole(fit.steps)} steps.` +
      (known(fit.elbo) ? ` The final ELBO is ${number(fit.elbo, 7)} ± ${number(fit.elbo_se, 2)} nats.` : ""),
    points.length > 1 && figures(chart("The whole fit", points), points.length > 7 && chart("Its later steps", points.slice(points.length >> 1))),
  );
}

function modelSection(fit) {
  const settings = [...Object.entries(fit.options), ["seed", fit.seed]];
  if (fit.kl_weight !== 1) settings.push(["kl-weight", String(fit.kl_weight)]);
  const variables = fit.variables.map((one) => [one.name, one.label, number(one.mean, 4), number(one.sd, 2) || "none"]);
  const listing = table(["Variable", "At", "Posterior mean", "SD"], variables);
  return section(
    "Model and settings",
    "",
    table(["Setting", "Value"], settings),
    variables.length > 0 && (fit.sets.length > 0 ? folded("Small variables", listing) : listing),
    folded(`The text of ${modelName(fit.model)}.fam`, html("pre", {}, fit.source)),
  );
}

function comparisonSection(rows) {
  const scored = rows.filter((row) => known(parseFloat(row.heldout_lpd)));
  const groups = distinct(scored.map((row) => row.group));
  const chart = (group) => {
    const members = scored.filter((row) => row.group === group).slice(0, 40);
    return rowChart({
      title: groups.length > 1 ? `Group ${group}, which cannot be ranked against the others` : "Held-out density, against the best",
      xLabel: "Difference from the best (nats per held-out entry)",
      rows: members.map((row) => ({
        label: row.candidate,
        value: row.heldout_lpd - members[0].heldout_lpd,
        error: 2 * parseFloat(row.diff_se),
        colour: row.tied === 1 ? COLOURS[0] : COLOURS[5],
      })),
      notes: members.map((row, at) => (at === 0 ? "best" : row.tied === 1 ? "cannot be told apart" : "")),
      plotWidth: 460,
      labelLength: 70,
    });
  };
  const line = (row) => [
    figureOf(row.rank, 6), row.candidate, figureOf(row.heldout_lpd, 5), row.rank === 1 ? "" : figureOf(row.diff_se, 2), figureOf(row.heldout_rmse, 4),
    figureOf(row.elbo, 7), figureOf(row.seconds, 2), row.status, row.note,
  ];
  return section(
    "Ranking",
    "Each candidate was fitted without the same entries and is scored on them; further right is better. Bars are two paired standard errors on either side.",
    figures(groups.map(chart)),
    table(["Rank", "Candidate", "Log density", "SE of difference", "RMSE", "ELBO", "Seconds", "Status", "Note"], rows.map(line)),
  );
}

function validationSection({ evaluation = [], calibration = [], probabilities = [], search = [] }) {
  const sources = distinct(evaluation.map((row) => row.data));
  const named = (row, name) => (sources.length > 1 ? `${row.data}: ${name}` : name);
  const methods = [["model", ""], ["degree", "degree_"], ["correlation", "correlation_"], ["vote", "vote_"]];
  const hidden = evaluation.filter((row) => "tf_aupr" in row && ["validation", "mean of folds"].includes(row.test));
  const against = (title, figure) => {
    const rows = hidden.flatMap((row) => methods.map(([name, prefix]) =>
      ({ label: named(row, `${row.test}: ${name}`), value: parseFloat(row[prefix + figure]), colour: prefix ? GREY : COLOURS[0] })));
    return rows.length > 0 &&
      rowChart({ title, xLabel: "AUPR", rows, notes: rows.map((row) => number(row.value, 3)), bars: true, labelLength: 44, plotWidth: 200 });
  };
  const promises = distinct(probabilities.map((row) => row.data)).map((data) =>
    ({ name: sources.length > 1 ? data : "fit", points: probabilities.filter((row) => row.data === data).map((row) => [row.promised, row.found]) }));
  const scores = (row) => [named(row, row.test), ...methods.map(([, prefix]) => `${figureOf(row[prefix + "aupr"])} / ${figureOf(row[prefix + "tf_aupr"])}`)];
  const tests = rowChart({
    title: "AUPR of each test",
    xLabel: "AUPR",
    rows: evaluation.map((row) => ({ label: named(row, row.test), value: parseFloat(row.aupr), colour: row.test.includes("whole prior") ? UNKNOWN : COLOURS[0] })),
    notes: evaluation.map((row) => `${figureOf(row.aupr)} (chance ${figureOf(row.chance, 2)})`),
    bars: true,
    labelLength: 44,
    plotWidth: 200,
  });
  const points = (data, figure) =>
    calibration.filter((row) => row.data === data).map((row) => [100 * row.share, parseFloat(row[figure])]).filter(([, value]) => known(value));
  const series = distinct(calibration.map((row) => row.data)).map((data) => ({ name: sources.length > 1 ? data : "fit", points: points(data, "aupr") }));
  if (series.length === 1) series.push({ name: "chance", points: points(calibration[0].data, "chance"), dashed: true });
  const line = (row) => [named(row, row.candidate), figureOf(row.aupr), figureOf(row.average_precision), figureOf(row.steps, 6), row.status, row.note];
  return section(
    "Validation",
    "Scores on genes whose known edges were hidden from the fit. Tests with the whole prior, in grey, mostly measure the prior. " +
      "Three baselines fit nothing: a TF's number of known targets, the correlation with their mean, and a vote among co-expressed genes.",
    figures(against("Against the baselines, pooled", "aupr"), against("Against the baselines, mean of TFs", "tf_aupr")),
    figures(tests, series[0]?.points.length > 0 &&
      lineChart({ title: "Calibration", xLabel: "Edges kept, least uncertain first (%)", yLabel: "AUPR", series, dots: true, width: 400, height: 280 }),
      promises.length > 0 &&
      lineChart({ title: "Scores as probabilities", xLabel: "Mean score", yLabel: "Share that are edges", dots: true, width: 400, height: 280,
                  series: [...promises, { name: "ideal", points: [[0, 0], [1, 1]], dashed: true }] })),
    hidden.length > 0 && table(["AUPR, pooled / mean of TFs", "Model", "Degree", "Correlation", "Vote"], evaluation.map(scores)),
    table(["Candidate", "Validation AUPR", "Average precision", "Steps", "Status", "Note"], search.map(line)),
  );
}

function edgesSection({ known: given, novel, doubted = [], curves }) {
  const chart = (title, edges) =>
    edges.length > 0 &&
    rowChart({ title, xLabel: "Edge score", labelLength: 36,
               rows: edges.slice(0, 15).map((edge) => ({ label: `${edge.tf} → ${edge.gene}`, value: +edge.score, error: 2 * edge.sd })) });
  const series = curves.map((one) => ({ name: `${one.name}: ${one.aupr.toFixed(3)}`, points: one.points }));
  if (curves.length > 0) series.push({ name: `Chance: ${number(curves.at(-1).chance, 2)}`, points: [0, 1].map((x) => [x, curves.at(-1).chance]), dashed: true });
  const line = (inPrior) => (edge) => [edge.tf, edge.gene, number(+edge.score, 4), number(edge.sd, 2) || "none", inPrior];
  return [
    curves.length > 0 &&
      section("Precision and recall", "Against the gold standard, with each curve's AUPR. Only the genes with no prior edge show what was learnt from expression.",
              lineChart({ title: "Precision and recall", xLabel: "Recall", yLabel: "Precision", series, xs: [0, 1], ys: [0, 1.02], height: 380 })),
    section("Top edges", "Posterior means." + aboutIntervals([...novel, ...given]),
            figures(chart("Not in the prior", novel), chart("In the prior", given), chart("In the prior, and contradicted by the data", doubted)),
            folded("More edges", table(["TF", "Gene", "Score", "SD", "In the prior"], [...novel.map(line("no")), ...given.map(line("yes"))]))),
  ];
}

function edgesOfTable(rows) {
  const top = (inPrior) => rows.filter((row) => row.in_prior === inPrior).slice(0, 50);
  return { known: top(1), novel: top(0), curves: [] };
}

function facts(fit, tables) {
  const set = fit?.sets[0];
  const pairs = [
    tables.comparison && [whole(tables.comparison.length), "candidates"],
    fit && [modelName(fit.model), tables.comparison ? "the best, fitted to all the data" : "model"],
    set && [whole(set.sample_count), plural(set.sample_axis)],
    set && [whole(sum(set.views.map((view) => view.features))), set.views.length > 1 ? `features in ${set.views.length} views` : "features"],
    set && [`${set.active_count} of ${set.factor_count}`, "factors active"],
    fit && [ENDINGS[fit.status], `${whole(fit.steps)} steps in ${number(fit.seconds, 2)} s`],
  ];
  return html("div", { class: "facts" }, pairs.map((pair) => pair && html("div", {}, html("b", {}, pair[0]), html("span", { class: "quiet" }, pair[1]))));
}

function drawPage({ title, version, fit, tables }) {
  const edges = fit?.network ?? (tables.search && tables.edges && edgesOfTable(tables.edges));
  // `famc network` ends its fit on purpose, at the step where validation peaked.
  if (fit && tables.search && (fit.status === "max_steps" || fit.status === "interrupted")) fit.status = "stopped_early";
  const sections = [
    tables.comparison && comparisonSection(tables.comparison),
    tables.search && validationSection(tables),
    edges && edgesSection(edges),
    fit && [fit.sets.map((set) => factorSections(set, fit.sets.length > 1)), inputsSection(fit), traceSection(fit), modelSection(fit)],
  ].flat(Infinity).filter(Boolean);
  const links = sections.map((one, at) => {
    one.id = `section-${at + 1}`;
    return html("a", { href: `#${one.id}` }, one.querySelector("h2").textContent);
  });
  const unfinished = fit && fit.status !== "converged" && fit.status !== "stopped_early";
  document.title = `${title}: famc report`;
  document.body.append(
    html("header", {}, html("h1", {}, title), facts(fit, tables),
         unfinished && notice(`This fit has not converged, so its results may change. ${fit.failure}`), html("nav", {}, links)),
    html("main", {}, sections),
    html("footer", {}, `Made by famc ${version}. Point at a figure to save it as SVG.`),
  );
}

drawPage(JSON.parse(document.getElementById("data").textContent));
