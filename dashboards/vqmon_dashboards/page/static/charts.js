// Time series, drawn by Plotly.

import { el, refill } from "./dom.js";
import { format, iso } from "./format.js";
import { leadOf, rowAt } from "./leads.js";
import { go } from "./state.js";

const GREY = 7; // the last of the colours, kept for the sum of the rest
const WINDOW_S = 300; // the sums are no finer
const MARKS = { alert: ["▼", "bad"], model: ["◆", "muted"], release: ["●", "accent"] };
const slots = new Map(); // for each panel, the colour that each name had first
const sizes = new ResizeObserver((changes) => {
  for (const { target } of changes) if (target.offsetWidth) window.Plotly.Plots.resize(target).catch(() => {});
});
let loading;

function plotly() {
  loading ??= new Promise((resolve, reject) => {
    document.head.append(el("script", {
      src: "page/static/plotly.min.js",
      load: () => resolve(window.Plotly),
      error() {
        loading = null;
        reject(new Error("The chart library did not load."));
      },
    }));
  });
  return loading;
}

const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads tags and entities in names.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%{", "%&#123;");

const measuresOf = (rows) => Object.keys(rows[0] ?? {}).filter((c) => !["time", "series", "low", "high"].includes(c));

/** Rows into series. Each has `points` by time, with the band's ends if the rows have them. */
export function toSeries(panel, rows) {
  const measures = measuresOf(rows);
  const found = new Map();
  for (const row of rows) {
    for (const column of measures) {
      if (row[column] === null) continue;
      const name = row.series ?? column;
      if (!found.has(name)) {
        found.set(name, { name, column, unit: panel.units[column] ?? panel.unit, points: new Map() });
      }
      found.get(name).points.set(row.time, { value: row[column], low: row.low, high: row.high });
    }
  }
  const order = (a, b) => measures.indexOf(a.column) - measures.indexOf(b.column) || a.name.localeCompare(b.name);
  return [...found.values()].sort(order);
}

const hash = (name) => [...name].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 1000003, 0);

/** A column's colour is fixed by its place in the query, and a label's by its name, whatever else is shown. */
function colour(panel, series, measures) {
  if (!slots.has(panel.id)) slots.set(panel.id, new Map());
  const known = slots.get(panel.id), taken = new Set();
  const free = (name, used) => Array.from({ length: GREY }, (_, i) => (hash(name) + i) % GREY).find((slot) => !used.has(slot));
  for (const one of series.toSorted((a, b) => known.has(b.name) - known.has(a.name))) {
    const { name, column } = one;
    let slot = name === column ? measures.indexOf(column) % GREY : name === "(others)" ? GREY : known.get(name);
    if (slot === undefined || taken.has(slot)) slot = free(name, new Set([...taken, ...known.values()])) ?? free(name, taken) ?? hash(name) % GREY;
    if (!known.has(name)) known.set(name, slot);
    taken.add(slot);
    one.colour = css(`series-${slot}`);
  }
}

/** A series' times in runs, split where a step is missing, so that no line bridges a gap. */
function runs(times, step) {
  const found = [];
  times.forEach((time, i) => (i && time - times[i - 1] <= 1.5 * step ? found.at(-1).push(time) : found.push([time])));
  return found;
}

function traces(panel, one, step) {
  const times = [...one.points.keys()];
  const at = (key) => (time) => one.points.get(time)?.[key] ?? null;
  const bounded = (time) => at("low")(time) !== null && at("high")(time) !== null;
  const show = (value) => format(value, one.unit);
  const describe = (time) =>
    show(at("value")(time)) + (bounded(time) ? ` (${show(at("low")(time))} to ${show(at("high")(time))})` : "");
  const second = one.unit !== panel.unit;
  const common = { name: asText(one.name), yaxis: second ? "y2" : "y", hovertemplate: "%{hovertext}" };
  if (panel.kind === "columns" && !second) {
    return [{
      ...common, type: "bar", x: times.map(iso), y: times.map(at("value")), hovertext: times.map(describe),
      width: 850 * step, offset: 75 * step, marker: { color: one.colour, line: { width: 0 } },
    }];
  }
  const bands = runs(times.filter(bounded), step).map((run) => ({
    x: [...run, ...run.toReversed()].map(iso), y: [...run.map(at("high")), ...run.toReversed().map(at("low"))],
    mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: `${one.colour}2b`, hoverinfo: "skip",
  }));
  const pieces = runs(times, step);
  const spaced = pieces.flatMap((run) => [...run, run.at(-1) + 1]);
  const alone = new Set(pieces.filter((run) => run.length === 1).flat());
  return [...bands, {
    ...common, mode: "lines+markers", x: spaced.map(iso), y: spaced.map(at("value")),
    hovertext: spaced.map(describe), line: { color: one.colour, width: 2 },
    marker: { size: spaced.map((time) => (alone.has(time) ? 5 : 0)), opacity: 1, line: { width: 0 } },
  }];
}

function tickGap(rough, unit) {
  const base = unit === "seconds" ? ([3600, 60].find((size) => rough >= size) ?? 1) : 1;
  const power = base * 10 ** Math.floor(Math.log10(rough / base));
  return power * [1, 2, 5, 10].find((n) => n * power >= rough);
}

/** An axis from zero with round ticks in the unit's own format. A score's follows its data. */
function axis(values, unit) {
  const ends = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0] ?? 0));
  let [low, high] = unit === "score"
    ? [Math.max(0, ends[0] - 0.03), Math.min(1, ends[1] + 0.03)]
    : [Math.min(0, ends[0]), Math.max(0, ends[1])];
  if (low === high) high = unit === "share" ? 0.01 : 1;
  const gap = tickGap(Math.max((high - low) / 5, unit === "count" ? 1 : 0), unit);
  const [first, last] = [Math.ceil(low / gap), Math.ceil(high / gap - 1e-9)];
  const tickvals = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * gap + 0);
  const label = (value) => (unit === "usd" && gap >= 1 ? format(value, unit).replace(".00", "") : format(value, unit));
  return {
    range: [low - 0.03 * gap, (last + 0.15) * gap], tickvals, ticktext: tickvals.map(label), ticklabelstandoff: 6,
    fixedrange: true, automargin: true, gridcolor: css("grid"), zerolinecolor: css("border"),
  };
}

function extent(panel, series) {
  if (panel.kind !== "columns" || series[0]?.unit !== panel.unit) {
    return series.flatMap((one) => [...one.points.values()].flatMap((p) => [p.value, p.low ?? p.value, p.high ?? p.value]));
  }
  const stacks = new Map();
  for (const [time, { value }] of series.flatMap((one) => [...one.points])) {
    const key = `${time} ${value < 0}`;
    stacks.set(key, (stacks.get(key) ?? 0) + value);
  }
  return [...stacks.values()];
}

function layout(panel, series, { start, end, step, marks }) {
  const [first, second] = [true, false].map((main) => series.filter((one) => (one.unit === panel.unit) === main));
  const last = panel.kind === "columns" ? Math.ceil(end / step) * step : end;
  const tone = (mark) => css(MARKS[mark.tags][1]);
  // Marks that would hide each other share their words.
  const words = (mark) => marks.filter((near) => Math.abs(near.time - mark.time) <= (end - start) / 100).slice(0, 12)
    .map((near) => asText(`${format(near.time, "time")}  ${near.text}`)).join("<br>");
  return {
    autosize: true, margin: { l: 8, r: 8, t: 12, b: 26 }, showlegend: false, barmode: "relative",
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: css("font"), size: 11, color: css("muted") },
    hovermode: "x unified", dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    hoverlabel: { bgcolor: css("card"), bordercolor: css("border"), font: { color: css("text"), size: 12 }, namelength: 40 },
    xaxis: {
      type: "date", range: [iso(Math.floor(start / step) * step), iso(last)], showgrid: false, nticks: innerWidth < 720 ? 5 : 8, tickangle: 0,
      hoverformat: "%b %-d, %H:%M", spikecolor: css("muted"), spikethickness: -1,
      tickformatstops: [{ dtickrange: [null, 86399999], value: end - start > 100000 ? "%a %H:%M" : "%H:%M" }, { dtickrange: [86400000, null], value: "%b %-d" }],
    },
    yaxis: axis(extent(panel, first), panel.unit),
    ...(second.length && {
      yaxis2: { ...axis(extent(panel, second), second[0].unit), overlaying: "y", side: "right", showgrid: false, zeroline: false, tickmode: "array" },
    }),
    shapes: marks.map((mark) => ({
      type: "line", xref: "x", yref: "paper", x0: iso(mark.time), x1: iso(mark.time), y0: 0, y1: 1,
      layer: "below", opacity: 0.3, line: { color: tone(mark), width: 1, dash: "dot" },
    })),
    annotations: marks.map((mark) => ({
      x: iso(mark.time), y: 1, yref: "paper", yanchor: "middle", showarrow: false, hovertext: words(mark),
      text: MARKS[mark.tags][0], font: { color: tone(mark), size: 9 },
    })),
  };
}

function zoom(event) {
  const ends = [0, 1].map((i) => event[`xaxis.range[${i}]`]);
  if (ends[0]) {
    // In whole windows, so that the URL holds the very range that the figures are of.
    const windows = ends.map((end) => Date.parse(`${end}${"0000-01-01 00:00".slice(end.length)}Z`.replace(" ", "T")) / 1000 / WINDOW_S);
    const [from, to] = [Math.floor(windows[0]), Math.ceil(windows[1])].map((count) => iso(count * WINDOW_S).slice(0, 16));
    if (from < to) go({ from, to });
  }
}

export async function drawChart(body, panel, series, frame) {
  const Plotly = await plotly();
  if (!body.isConnected) return;
  let plot = body.querySelector(".plot");
  const fresh = !plot;
  if (fresh) {
    plot = el("div.plot", { role: "img", "aria-label": `${panel.title}. The Data button shows it as a table.` });
    plot.hiddenSeries = new Set();
    body.replaceChildren(plot, el("div.legend"));
  }
  const measures = measuresOf(frame.rows);
  colour(panel, series, measures);
  const hidden = plot.hiddenSeries;
  refill(body.querySelector(".legend"), (measures.length > 1 || "series" in frame.rows[0]) && series.map((one) => {
    const swatch = el("i");
    swatch.style.background = one.colour;
    const click = () => {
      if (!hidden.delete(one.name)) hidden.add(one.name);
      drawChart(body, panel, series, frame);
    };
    const state = { type: "button", "aria-pressed": !hidden.has(one.name), "data-key": one.name, title: one.name };
    return el("button", { ...state, click }, swatch, el("span", one.name));
  }));
  const shown = series.filter((one) => !hidden.has(one.name));
  const data = shown.flatMap((one, meta) => traces(panel, one, Math.max(frame.step, panel.finest_s)).map((trace) => ({ ...trace, meta })));
  plot.follow = (click) => go(leadOf({ ...panel, step: frame.step }, rowAt(click, plot, shown)));
  const config = { displayModeBar: false, doubleClick: false, showTips: false };
  await Plotly.react(plot, data, layout(panel, shown, frame), config);
  if (fresh && plot.isConnected) {
    plot.on("plotly_relayout", zoom);
    // On a touch screen a tap shows the figures, and the rows under Data lead on.
    if (panel.leads && !matchMedia("(pointer: coarse)").matches) {
      plot.classList.add("leads");
      plot.on("plotly_click", (click) => plot.follow(click));
    }
    sizes.observe(plot);
  }
}

/** Call this before dropping a node that may hold charts. */
export function releaseCharts(node) {
  for (const plot of node.querySelectorAll(".plot")) {
    sizes.unobserve(plot);
    window.Plotly.purge(plot);
  }
}
