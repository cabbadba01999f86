// One card for each panel of the catalogue.

import { get } from "./api.js";
import { drawChart, releaseCharts, toSeries } from "./charts.js";
import { el, refill } from "./dom.js";
import { saveRows } from "./download.js";
import { format } from "./format.js";
import { leadOf } from "./leads.js";
import { linkTo } from "./state.js";
import { withStop } from "./rollouts.js";
import { table } from "./tables.js";

const DRAW = {
  stat(panel, [row], gap) {
    const known = (row?.value ?? null) !== null;
    return [
      el(`p.figure.${known ? "" : "unknown"}.${panel.unit === "text" ? "words" : ""}`, known ? format(row.value, panel.unit) : "Unknown"),
      el("p.note", gap || row?.note || (!known && panel.empty)),
      row?.warning && el("p.caution", row.warning),
    ];
  },
  bars(panel, rows) {
    const most = Math.max(["score", "share"].includes(panel.unit) ? 1 : 0, ...rows.map((row) => row.value)) || 1;
    return el("ul.bars", rows.map((row) => {
      const bar = el("i");
      bar.style.width = `${Math.max(0, (100 * row.value) / most)}%`;
      const amount = el("b", row.value === null ? "missing" : format(row.value, panel.unit));
      const lead = leadOf(panel, row);
      const label = lead ? el("a", linkTo(lead, row.label), row.label) : row.label;
      const click = (event) => event.target.closest("a") || label.click();
      return el(`li.${lead ? "opens" : ""}`, lead && { click }, el("span", { title: row.label }, label), amount, el("div.track", bar), row.note && el("small", row.note));
    }));
  },
  table: (panel, rows) => table(panel, panel.id === "rollouts" ? rows.map(withStop) : rows),
  notice: (panel, rows) => rows.map((row) => el("p.callout", { role: "note" }, row.warning)),
};

export class Card {
  constructor(panel) {
    this.panel = panel;
    this.isChart = !(panel.kind in DRAW);
    this.body = el("div.body", el("div.loading"));
    this.unfiltered = el("p.unfiltered");
    this.toggle = this.isChart && el("button.quiet", {
      type: "button", "aria-pressed": false, "aria-label": `Data of ${panel.title}`, click: () => this.flip(),
    }, "Data");
    this.save = el("button.quiet", { type: "button", hidden: "", "aria-label": `CSV of ${panel.title}`, click: () => this.download() }, "CSV");
    const head = el("div.head",
      el("div", el("h2", { title: panel.question }, panel.title), panel.kind !== "stat" && el("p", panel.question)),
      el("div.tools", this.toggle, panel.kind !== "stat" && this.save));
    const attributes = { "data-panel": panel.id, "aria-label": panel.title, "aria-busy": true };
    this.node = panel.kind === "notice"
      ? el("section.notice", attributes, this.body, this.unfiltered)
      : el(`section.card.${this.isChart ? "chart" : `as-${panel.kind}`}`, attributes, head, this.body, this.unfiltered);
    this.node.style.setProperty("--width", panel.width);
    this.node.hidden = panel.kind === "notice";
  }

  flip() {
    this.asTable = !this.asTable;
    this.toggle.setAttribute("aria-pressed", this.asTable);
    this.redraw();
  }

  fetch(query, signal) {
    return get(`page/panels/${this.panel.id}`, query, signal);
  }

  /** Whether it has nothing to show, where someone would ask why. A count of 0 is such a case. */
  isEmpty(rows) {
    if (this.panel.kind === "stat") return (rows[0]?.value ?? null) === null || (this.panel.unit === "count" && !rows[0].value);
    return this.panel.kind !== "notice" && !(this.isChart ? toSeries(this.panel, rows) : rows).length;
  }

  download() {
    const { id, unit, units } = this.panel;
    saveRows(id, this.frame.rows, (column) => (column === "time" ? "time" : (units[column] ?? unit)));
  }

  /** `frame.gap` says why it is empty, if that is known. `ignored` are the filtered dimensions that the panel cannot obey. */
  async show(rows, frame, ignored) {
    this.unfiltered.textContent = ignored.length ? `Not filtered by ${ignored.join(" or ")}` : "";
    // Drawing again would disturb a hover or a selection, so do it only for a visible change.
    const axis = this.isChart && [frame.start, frame.end].map((time) => Math.floor(time / frame.step));
    const key = JSON.stringify([rows, axis, this.isChart && frame.marks, frame.gap, location.search]);
    this.frame = { ...frame, rows };
    if (key !== this.key) {
      this.key = key;
      await this.redraw();
    }
    this.node.setAttribute("aria-busy", false);
  }

  async redraw() {
    if (!this.frame) return;
    const { panel, frame } = this;
    const series = this.isChart && toSeries(panel, frame.rows);
    const empty = panel.kind !== "stat" && !(series || frame.rows).length;
    this.save.hidden = empty;
    if (series) this.toggle.hidden = empty;
    if (series?.length && !this.asTable) return drawChart(this.body, panel, series, frame);
    releaseCharts(this.body);
    this.node.hidden = empty && panel.kind === "notice";
    if (empty) return refill(this.body, el("p.empty", frame.gap ?? panel.empty));
    const shape = { ...panel, step: frame.step, units: { ...panel.units, time: "time", series: "text" } };
    refill(this.body, this.isChart ? table(shape, frame.rows) : DRAW[panel.kind](panel, frame.rows, frame.gap));
  }

  fail(error) {
    this.key = this.frame = null;
    this.node.hidden = false;
    this.save.hidden = true;
    releaseCharts(this.body);
    refill(this.body, el("p.failure", { role: "alert" }, error.message));
    this.node.setAttribute("aria-busy", false);
  }
}
