// Filters on any dimension, and the dimension to break down by.

import { get } from "./api.js";
import { byId, el, refill, setOptions } from "./dom.js";
import { FILTERS, param, wheres } from "./state.js";

let dimensions = [], asked, listed, currentScope;

export const nameOf = (dimension) =>
  dimension.startsWith("tags.") ? `Tag ${dimension.slice(5)}` : dimension === "name" ? "Function" : dimension[0].toUpperCase() + dimension.slice(1);

export const brokenDownBy = () => param("by") || dimensions[0] || "app";
export const dimensionOptions = (chosen) => [...new Set([...dimensions, chosen].filter(Boolean))].map((one) => [one, nameOf(one)]);

/** Tags come and go slowly, so they are looked for once a minute, or when another range is chosen. */
export async function loadDimensions({ start, end }) {
  const key = JSON.stringify([param("from"), param("to"), Math.floor(Date.now() / 60_000)]);
  if (key === asked && dimensions.some((one) => one.startsWith("tags."))) return;
  dimensions = await get("page/dimensions", { start, end });
  asked = key;
}

/** A removable filter. */
export const chip = (name, value, click) => el("button.chip", { type: "button", click, "data-key": name + value, "aria-label": `Remove the filter ${name}: ${value}` },
  el("span", `${name}: `, el("b", value)), el("i", { "aria-hidden": true }, "×"));

export function showChips(go) {
  refill(byId("chips"), wheres().map((text) => {
    const [dimension, ...value] = text.split("=");
    return chip(nameOf(dimension || "?"), value.join("=") || "(none)", () => go({ where: wheres().filter((one) => one !== text) }));
  }));
  byId("chips").hidden = !wheres().length;
}

async function suggest() {
  const of = (listed = byId("dimension").value);
  byId("values").replaceChildren();
  const found = await get("page/choices", { ...currentScope(), of });
  if (of === listed) byId("values").replaceChildren(...found.map((value) => el("option", { value })));
}

/** `scope` gives the range and the filters, and `go` changes the URL. */
export function wireFilters(scope, go) {
  currentScope = scope;
  const show = (open) => {
    byId("filter").hidden = !open;
    byId("more").setAttribute("aria-expanded", open);
  };
  const offer = () => suggest().catch(() => {}); // without suggestions, a value can still be typed
  byId("more").addEventListener("click", async () => {
    show(byId("filter").hidden);
    if (byId("filter").hidden) return;
    await loadDimensions(scope()).catch(() => {});
    setOptions(byId("dimension"), dimensionOptions(), byId("dimension").value || dimensions.find((one) => !FILTERS.includes(one)));
    offer();
  });
  byId("dimension").addEventListener("change", offer);
  byId("filter").addEventListener("submit", (event) => {
    event.preventDefault();
    const [name, value] = [byId("dimension").value, byId("value").value];
    const isOnly = FILTERS.includes(name) && value && !param(name) && !wheres().some((one) => one.startsWith(`${name}=`));
    go(isOnly ? { [name]: value } : { where: [...new Set([...wheres(), `${name}=${value}`])] });
    byId("value").value = "";
    show(false);
    byId("more").focus();
  });
}
