// The Calls view: root calls or conversations, to search, filter, sort and page through.

import { get } from "./api.js";
import { el, refill, setOptions } from "./dom.js";
import { saveRows } from "./download.js";
import { chip } from "./filters.js";
import { format } from "./format.js";
import { Card } from "./panels.js";
import { costOf, toTheSecond } from "./parts.js";
import { LIMITS, SEARCH, TRAITS, cleared, detail, go, linkTo, narrowed, param } from "./state.js";
import { badge, table } from "./tables.js";

const PAGE = 50;
const STATUSES = ["ok", "error", "cancelled", "abandoned", "incomplete"];
const SORTS = {
  time: "Time", cost: "Cost", value: "Value", score: "Score", latency: "Latency", tokens: "Tokens", energy: "Energy",
  carbon: "Carbon", calls: "Calls",
};
const UNITS = {
  Time: "time", Turns: "count", Calls: "count", Latency: "seconds", Tokens: "count", Cost: "usd", Value: "usd",
  Score: "score", Energy: "joules", Carbon: "grams",
};
const LIMIT_NAMES = { score: "Score, 0 to 1", cost: "Cost, $", latency: "Latency, s" };
const TRAIT_NAMES = { in_incident: "Incident", finish: "Finish reason", fault: "Fault", rule: "Broken rule", rubric: "Failed rubric item" };

const sorted = () => param("sort") || "time";
const isOn = (name) => ["1", "true"].includes(param(name));
const narrowing = (name, value) => value ? el("span", el("a", { ...linkTo(narrowed({ [name]: value })), title: `Only ${value}` }, value)) : "";

function line(row, talks) {
  const others = row.models.length - 1;
  const rarely = (name, value) => sorted() === name && { [SORTS[name]]: value };
  return {
    id: talks ? row.conversation : row.id,
    Time: toTheSecond(row.ts),
    ...(talks ? { Conversation: el("span", row.conversation), Turns: row.turns } : { Function: row.name ?? "" }),
    App: param("app") ? "" : row.app,
    User: narrowing("user", row.user),
    Model: row.model ? el("span", { title: row.models.join(", ") }, narrowing("model", row.model), others > 0 && ` +${others}`) : "",
    Status: el("span.badges", { title: row.findings.join(", ") }, [row.status, ...row.findings].map(badge)),
    Latency: row.duration_s,
    Tokens: row.tokens,
    Cost: costOf(row),
    Value: row.value_usd,
    Score: row.score,
    ...rarely("calls", row.calls), ...rarely("energy", row.energy_j), ...rarely("carbon", row.carbon_g),
    Input: row.input ? el("span.preview", { title: row.input }, row.input) : "",
  };
}

function sortable(node) {
  for (const heading of node.querySelectorAll("th")) {
    const sort = Object.keys(SORTS).find((name) => SORTS[name] === heading.textContent);
    if (!sort) continue;
    const ascending = sort === sorted() ? !isOn("ascending") : sort === "score"; // the worst score is the one to see
    if (sort === sorted()) heading.setAttribute("aria-sort", isOn("ascending") ? "ascending" : "descending");
    heading.replaceChildren(el("a", linkTo({ sort, ascending: ascending ? "1" : "" }, `by ${sort}`), SORTS[sort]));
  }
  return node;
}

function pager(count, more) {
  const offset = Number(param("offset"));
  const to = (words, at) => el("a", linkTo({ offset: at > 0 && at }, words), words);
  return el("p.pager", offset > 0 && to("Previous", offset - PAGE),
    count > 0 && el("span", `${format(offset + 1, "count")} to ${format(offset + count, "count")}${more ? ", and there are more" : ", which is all"}`),
    more && to("Next", offset + PAGE));
}

export class Explorer extends Card {
  constructor(panel) {
    super(panel);
    const limit = (end, name) => el("input", {
      name: `${end}_${name}`, type: "number", min: 0, max: name === "score" ? 1 : null, step: "any", placeholder: end,
      "aria-label": `${end === "min" ? "Least" : "Most"} ${name}`,
    });
    const select = (name, words) => el("label", words, el("select", { name }));
    const apply = (event) => {
      event.preventDefault();
      const changes = Object.fromEntries([...new FormData(this.form)].map(([name, value]) => [name, value.trim()]));
      if (this.form.reportValidity() && Object.entries(changes).some(([name, value]) => value !== param(name))) go(changes);
    };
    this.form = el("form.search", { role: "search", submit: apply, change: (event) => event.target.matches("select") && apply(event) },
      el("label.text", "Search", el("input", { name: "text", type: "search", maxlength: 500, placeholder: "Text, a comment, a user or an id" })),
      select("status", "Status"), select("finding", "Finding"),
      LIMITS.map((name) => el("fieldset", el("legend", LIMIT_NAMES[name]), limit("min", name), limit("max", name))),
      select("sort", "Sort by"), select("ascending", "Order"), el("button.primary", "Find"));
    this.tabs = el("div.tabs");
    this.node.querySelector(".head").replaceWith(this.tabs, this.form);
    this.findings = [];
  }

  /** What is being typed stays until the URL changes. */
  showSearch() {
    const { elements } = this.form, search = JSON.stringify(SEARCH.map(param));
    const plain = (values) => values.map((value) => [value, value]);
    const known = (name, options) => (options.some(([value]) => value === param(name)) ? options : [...options, [param(name), param(name)]]);
    const options = {
      status: [["", "Any"], ...plain(STATUSES)],
      finding: [["", "All calls"], ["any", "Any finding"], ["incident", "An incident"], ...plain(this.findings)],
      sort: [["", "Time"], ...Object.entries(SORTS).slice(1)],
      ascending: sorted() === "time" ? [["", "Newest first"], ["1", "Oldest first"]] : [["", "Highest first"], ["1", "Lowest first"]],
    };
    for (const [name, own] of Object.entries(options)) {
      if (name === "sort" && param(name) === "time") setOptions(elements.sort, own, "");
      else setOptions(elements[name], known(name, own), param(name));
    }
    if (search !== this.search) for (const input of this.form.querySelectorAll("input")) input.value = param(input.name);
    this.search = search;
    const tab = (words, on) => el("a", { ...linkTo({ conversations: on ? "1" : "" }, words), "aria-current": on === isOn("conversations") ? "true" : null }, words);
    const resettable = SEARCH.filter((name) => name !== "conversations");
    refill(this.tabs, tab("Root calls", false), tab("Conversations", true),
      TRAITS.filter(param).map((name) => chip(TRAIT_NAMES[name], param(name), () => go({ [name]: "" }))),
      resettable.some(param) && el("a.reset", linkTo(cleared(resettable), "reset"), "Clear the search"),
      this.save);
  }

  async fetch(query, signal) {
    this.showSearch();
    const found = await get("page/calls", { ...query, ...Object.fromEntries(SEARCH.map((name) => [name, param(name)])), limit: PAGE }, signal);
    this.findings = found.findings;
    this.showSearch();
    return found;
  }

  isEmpty() {
    return false; // it has words of its own for a search that finds nothing
  }

  download() {
    saveRows(isOn("conversations") ? "conversations" : "calls", this.frame.rows.rows, (column) => (column === "ts" ? "time" : ""));
  }

  redraw() {
    if (!this.frame) return;
    const { rows, more, is_an_id } = this.frame.rows, talks = isOn("conversations");
    const shape = { title: talks ? "Conversations" : "Root calls", unit: "text", units: UNITS, opens: talks ? "transcript" : "call" };
    this.save.hidden = !rows.length;
    refill(this.body,
      is_an_id && el("p.note", "That is the id of a call. ", el("a", linkTo(detail("call", param("text").trim()), "named"), "Open it"), ", whatever the range and the filters."),
      rows.length ? sortable(table(shape, rows.map((row) => line(row, talks))))
        : el("p.empty", `No ${talks ? "conversation" : "call"} in this range matches.`, param("text") && " Text can only be found in the calls that kept theirs."),
      pager(rows.length, more),
      rows.length > 0 && el("p.note", talks
        ? "A row adds up a conversation's calls in this range. Time is that of its last turn, and latency that of its slowest."
        : "A row adds up a root call and all beneath it.", " Cost is direct, without overheads, and value is as reported."));
  }
}
