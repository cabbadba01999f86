// Elements are only ever built here, from text nodes, so stored text cannot become markup.

export const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "p.note". A plain object among the parts sets attributes. */
export function el(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false || part === "") continue;
    if (part.constructor !== Object) node.append(part);
    else for (const [key, value] of Object.entries(part)) {
      if (typeof value === "function") node.addEventListener(key, value);
      else if (value !== null && value !== undefined) node.setAttribute(key, value);
    }
  }
  return node;
}

/** Replace a node's children, and give the focus back to the control with the same `data-key`. */
export function refill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  const scrolled = node.querySelector(".scroll")?.scrollLeft;
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (scrolled) node.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (key) [...node.querySelectorAll("[data-key]")].find((n) => n.dataset.key === key)?.focus();
}

/** `options` are pairs of a value and its label. */
export const optionsOf = (options) => options.map(([value, label]) => el("option", { value }, label));

export function setOptions(select, options, chosen) {
  const key = JSON.stringify(options);
  // Rebuilding an open list would close it.
  if (select.dataset.options !== key) {
    select.dataset.options = key;
    select.replaceChildren(...optionsOf(options));
  }
  select.value = chosen;
}
