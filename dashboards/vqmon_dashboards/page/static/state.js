// All that the page shows is named in its URL.

export const FILTERS = ["app", "model", "variant"]; // these have a parameter each; the others go in `where`
export const DETAILS = ["call", "transcript", "incident", "alert", "drift", "replay", "review"];
export const LIMITS = ["score", "cost", "latency"];
export const TRAITS = ["in_incident", "finish", "fault", "rule", "rubric"];
// What only the Calls view obeys.
export const SEARCH = [
  "conversations", "text", "status", "finding", ...TRAITS, ...LIMITS.flatMap((name) => [`min_${name}`, `max_${name}`]),
  "sort", "ascending", "offset",
];
export const DEFAULT_FROM = "7d";
const UNIT_S = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 };

export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";
export const wheres = () => new URLSearchParams(location.search).getAll("where").filter(Boolean);
export const cleared = (names) => Object.fromEntries(names.map((name) => [name, ""]));

function href(changes) {
  const query = new URLSearchParams(location.search);
  // Another choice of calls starts on its first page.
  if (Object.keys(changes).some((name) => ![...DETAILS, "live"].includes(name))) query.delete("offset");
  for (const [name, value] of Object.entries(changes)) {
    if (Array.isArray(value)) {
      query.delete(name);
      for (const one of value) query.append(name, one);
    } else if (value) query.set(name, value);
    else query.delete(name);
  }
  return query.size ? `?${query}` : location.pathname;
}

/** The changes that set each of these dimensions to one value. An empty one picks the calls without any. */
export function narrowed(values, kept = wheres()) {
  const changes = { where: kept.filter((text) => !Object.hasOwn(values, text.split("=")[0])) };
  for (const [name, value] of Object.entries(values)) {
    if (FILTERS.includes(name)) changes[name] = value;
    if (!FILTERS.includes(name) || !value) changes.where.push(`${name}=${value}`);
  }
  return changes;
}

/** The changes that open the Calls view, with the filters that are set and no earlier search. */
export const toCalls = (changes) => ({ view: "calls", ...detail(), ...cleared(SEARCH), ...changes });

/** The changes that open one drill-down and close any other. With no arguments, close all. */
export const detail = (kind, id) =>
  Object.fromEntries(DETAILS.map((name) => [name, name === kind ? id : ""]));

export function go(changes) {
  history.pushState(null, "", href(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Attributes of a link that changes the URL without loading the page again. By its `key` it keeps the focus through a refresh. */
export function linkTo(changes, key) {
  return {
    "data-key": key,
    href: href(changes),
    click(event) {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go(changes);
    },
  };
}

function toSeconds(text, now) {
  if (text === "now") return now;
  const age = /^(?:now-)?(\d+(?:\.\d+)?)([smhdw])$/.exec(text);
  if (age) return Math.max(0, now - age[1] * UNIT_S[age[2]]);
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  const zoneless = /^\d{4}-\d\d-\d\d(T[\d:.]+)?$/.exec(text);
  const iso = zoneless ? `${text}${zoneless[1] ? "" : "T00:00"}Z` : text.replace(" ", "+");
  const seconds = /^\d{4}-\d\d-\d\dT/.test(iso) ? Date.parse(iso) / 1000 : NaN;
  if (seconds >= 0) return seconds;
  throw new Error(`“${text}” is not a time. Use an age such as 6h or 7d, 2026-01-31T12:00 or Unix seconds.`);
}

/** The range and filters, as the server takes them. Throws if the URL's range makes no sense. */
export function scope(now) {
  const end = Math.ceil(toSeconds(param("to") || "now", now + 1));
  const start = Math.floor(param("from") ? toSeconds(param("from"), now) : toSeconds(DEFAULT_FROM, end));
  if (start >= end) throw new Error("The range must start before it ends.");
  return { start, end, ...Object.fromEntries(FILTERS.map((name) => [name, param(name)])), where: wheres() };
}
