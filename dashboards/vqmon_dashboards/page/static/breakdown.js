// The card of cost and value by any dimension, with the control that chooses it.

import { get } from "./api.js";
import { el, setOptions } from "./dom.js";
import { brokenDownBy, dimensionOptions, loadDimensions, nameOf } from "./filters.js";
import { Card } from "./panels.js";
import { go } from "./state.js";

const ROWS_IN_VIEW = 10;

export class Breakdown extends Card {
  constructor(panel) {
    super(panel);
    this.described = panel;
    this.body.after((this.count = el("p.note")));
    this.choice = el("select", { change: () => go({ by: this.choice.value }) });
    this.node.querySelector(".head").append(el("label", "Break down by", this.choice));
  }

  async fetch(query, signal) {
    await loadDimensions(query);
    const by = brokenDownBy(), heading = nameOf(by);
    setOptions(this.choice, dimensionOptions(by), by);
    const rows = await get(`page/panels/${this.panel.id}`, { ...query, by }, signal);
    const { units, leads } = this.described;
    this.panel = { ...this.described, units: { ...units, [heading]: "text" }, leads: { ...leads, columns: { [heading]: by } } };
    this.count.textContent = rows.length > ROWS_IN_VIEW ? `${rows.length} rows. Scroll for the rest.` : "";
    return rows.map(({ Name, ...figures }) => ({ [heading]: Name, ...figures }));
  }
}
