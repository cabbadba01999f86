// All that the page shows is named in its URL.

export const FILTERS = ["app", "model", "variant"];
export const DETAILS = ["call", "incident", "alert", "drift", "review"];
export const DEFAULT_FROM = "7d";
const UNIT_S = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 };

export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";

export function href(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return query.size ? `?${query}` : location.pathname;
}

/** The changes that open one drill-down and close any other. With no arguments, close all. */
export const detail = (kind, id) =>
  Object.fromEntries(DETAILS.map((name) => [name, name === kind ? id : ""]));

export function go(changes) {
  history.pushState(null, "", href(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Attributes of a link that changes the URL without loading the page again. */
export function linkTo(changes) {
  return {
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
  return { start, end, ...Object.fromEntries(FILTERS.map((name) => [name, param(name)])) };
}
