// The range, the filters, the live switch and the theme.

import { get } from "./api.js";
import { byId, setOptions } from "./dom.js";
import { showChips, wireFilters } from "./filters.js";
import { iso } from "./format.js";
import { DEFAULT_FROM, FILTERS, go, param, wheres } from "./state.js";

const RANGES = {
  "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours", "7d": "Last 7 days",
  "14d": "Last 14 days", "30d": "Last 30 days", "90d": "Last 90 days",
};

export const isLive = () => param("live") !== "off";

let shownRange, isTyped = false;

/** Dates that were typed but not yet applied go along with any other change, rather than being lost. */
function goWithDates(changes) {
  const [from, to] = [byId("from").value, byId("to").value];
  go(isTyped && from && from < to ? { from, to, ...changes } : changes);
}

/** `scope` is null when the URL's range could not be read. */
export function showRange(scope) {
  const from = param("from") || DEFAULT_FROM, key = JSON.stringify([from, param("to")]);
  if (key !== shownRange) {
    [shownRange, isTyped] = [key, false];
    const preset = !param("to") && Object.hasOwn(RANGES, from);
    setOptions(byId("range"), [...Object.entries(RANGES), ["custom", "Custom"]], preset ? from : "custom");
    byId("custom").hidden = preset;
  }
  if (scope && !isTyped) [byId("from").value, byId("to").value] = [scope.start, scope.end].map((t) => iso(t).slice(0, 16));
  byId("live").setAttribute("aria-pressed", isLive());
  byId("live").textContent = isLive() ? "Live" : "Paused";
}

export function showFilters(choices) {
  for (const name of FILTERS) {
    const labels = new Set([...(choices[name] ?? []), param(name)].filter(Boolean));
    setOptions(byId(name), [["", "All"], ...[...labels].map((label) => [label, label])], param(name));
  }
  showChips(goWithDates);
}

/** Adds to the choice of an app that each model and variant which it does not use in the range is dropped. */
async function withoutUnused(chosen, scope) {
  const changes = { ...chosen }, { app } = chosen;
  for (const of of app ? ["model", "variant"] : []) {
    if (!param(of) && !changes.where.some((text) => text.startsWith(`${of}=`))) continue;
    const { start, end } = scope();
    const used = ["", ...await get("page/choices", { start, end, app, of })];
    if (!used.includes(param(of))) changes[of] = "";
    changes.where = changes.where.filter((text) => !text.startsWith(`${of}=`) || used.includes(text.slice(of.length + 1)));
  }
  return changes;
}

/** `scope` gives the range and the filters of the URL. */
export function wireControls(scope, onTheme) {
  for (const name of FILTERS) {
    byId(name).addEventListener("change", async ({ target: { value } }) => {
      const alone = { [name]: value, where: wheres().filter((text) => !text.startsWith(`${name}=`)) };
      goWithDates(name === "app" ? await withoutUnused(alone, scope).catch(() => alone) : alone);
    });
  }
  wireFilters(scope, goWithDates);
  byId("range").addEventListener("change", ({ target }) => {
    if (target.value === "custom") return void (byId("custom").hidden = false);
    shownRange = null;
    go({ from: target.value, to: "" });
  });
  byId("custom").addEventListener("input", () => (isTyped = true));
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
    try {
      localStorage.setItem("vqmon.theme", chosen);
    } catch {} // then the choice lasts for this visit
  });
  system.addEventListener("change", apply);
  apply();
}
