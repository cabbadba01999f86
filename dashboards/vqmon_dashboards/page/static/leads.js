// From a row, a bar or a point to the calls behind it. The catalogue says how, in `panel.leads`.

import { iso } from "./format.js";
import { SEARCH, narrowed, toCalls } from "./state.js";

/** The changes to the URL, or null. A `row` of a chart needs the panel to have the `step` of its frame. */
export function leadOf({ leads, step, finest_s }, row) {
  if (!leads) return null;
  const named = row.label ?? row.series;
  const search = { ...leads.always, ...(Object.hasOwn(leads.labels, named) && leads.labels[named]) }, values = {};
  for (const [column, name] of Object.entries(leads.columns)) {
    if (row[column] !== "(others)") (SEARCH.includes(name) ? search : values)[name] = row[column] === "(none)" ? "" : row[column];
  }
  const [from, to] = row.time === undefined ? [] : [row.time, row.time + Math.max(step, finest_s)].map((time) => iso(time).slice(0, 16));
  return toCalls({ ...search, ...narrowed(values), ...(from && { from, to }) });
}

/** The row under a click on a Plotly chart: the part of the stack there, or else the nearest line. */
export function rowAt({ points, event }, plot, series) {
  const axis = points[0].yaxis, stacked = points.filter((point) => point.data.type === "bar");
  const pointer = event.clientY - plot.querySelector(".nsewdrag").getBoundingClientRect().top;
  const tops = { true: 0, false: 0 };
  const distances = (stacked.length ? stacked : points).toSorted((a, b) => a.curveNumber - b.curveNumber).map((point) => {
    const ends = (stacked.length ? [tops[point.y < 0], (tops[point.y < 0] += point.y)] : [point.y]).map((y) => (stacked[0]?.yaxis ?? axis).l2p(y));
    return [Math.max(0, Math.min(...ends) - pointer, pointer - Math.max(...ends)), point];
  });
  const [, point] = distances.reduce((best, one) => (one[0] < best[0] ? one : best));
  return { time: Date.parse(`${point.data.x[point.pointNumber]}Z`) / 1000, series: series[point.data.meta].name };
}
