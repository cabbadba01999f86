// The range, the filters, the live switch and the theme.

import { byId, el } from "./dom.js";
import { iso } from "./format.js";
import { DEFAULT_FROM, FILTERS, go, param } from "./state.js";

const RANGES = {
  "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours", "7d": "Last 7 days",
  "14d": "Last 14 days", "30d": "Last 30 days", "90d": "Last 90 days",
};

export const isLive = () => param("live") !== "off";

function setOptions(select, options, chosen) {
  const key = JSON.stringify(options);
  // Rebuilding an open list would close it.
  if (select.dataset.options !== key) {
    select.dataset.options = key;
    select.replaceChildren(...options.map(([value, label]) => el("option", { value }, label)));
  }
  select.value = chosen;
}

/** `scope` is null when the URL's range could not be read. */
export function showRange(scope) {
  const from = param("from") || DEFAULT_FROM;
  const preset = !param("to") && Object.hasOwn(RANGES, from);
  setOptions(byId("range"), [...Object.entries(RANGES), ["custom", "Custom"]], preset ? from : "custom");
  byId("custom").hidden = preset;
  if (scope) [byId("from").value, byId("to").value] = [scope.start, scope.end].map((t) => iso(t).slice(0, 16));
  byId("live").setAttribute("aria-pressed", isLive());
  byId("live").textContent = isLive() ? "Live" : "Paused";
}

export function showFilters(choices) {
  for (const name of FILTERS) {
    const labels = new Set([...(choices[name] ?? []), param(name)].filter(Boolean));
    setOptions(byId(name), [["", "All"], ...[...labels].map((label) => [label, label])], param(name));
  }
}

export function wireControls(onTheme) {
  for (const name of FILTERS) byId(name).addEventListener("change", (e) => go({ [name]: e.target.value }));
  byId("range").addEventListener("change", ({ target }) => {
    if (target.value === "custom") byId("custom").hidden = false;
    else go({ from: target.value, to: "" });
  });
  byId("custom").addEventListener("submit", (event) => {
    event.preventDefault();
    go({ from: byId("from").value, to: byId("to").value });
  });
  byId("live").addEventListener("click", () => go({ live: isLive() ? "off" : "" }));

  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = null;
  try {
    chosen = localStorage.getItem("vqmon.theme");
  } catch {} // storage may be blocked
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    byId("theme").textContent = isDark() ? "Light theme" : "Dark theme";
    onTheme();
  };
  byId("theme").addEventListener("click", () => {
    chosen = isDark() ? "light" : "dark";
    apply();
    localStorage.setItem("vqmon.theme", chosen);
  });
  system.addEventListener("change", apply);
  apply();
}
