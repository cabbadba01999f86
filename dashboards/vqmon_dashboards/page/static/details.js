// The drawer. What it shows of each kind is in that kind's own file.

import { alert, drift } from "./alert.js";
import { post } from "./api.js";
import { call } from "./call.js";
import { byId, el, refill } from "./dom.js";
import { incident } from "./incident.js";
import { replay } from "./replay.js";
import { review } from "./review.js";
import { DETAILS, detail, go, param } from "./state.js";
import { transcript } from "./transcript.js";

// Each takes the id and { action, answer }, and gives [title, content]. `answer` is the server's to the last action.
const KINDS = { call, transcript, incident, alert, drift, replay, review: async () => ["Review queue", await review()] };

const dialog = byId("detail");
const SHARED = ["incident", "alert"]; // a colleague may change these while they are open
let shown = null, drawn, draws = 0, onChange, opener;

/** A button that posts a change, and draws the drawer again with the answer. `body` may be a function that gives it. */
function action(label, attributes, path, body) {
  async function click() {
    const key = shown;
    try {
      const answer = await post(path, typeof body === "function" ? body() : body);
      if (key === shown) await draw(answer);
      onChange();
    } catch (error) {
      await refreshDetail(); // it may have failed because the drawer was out of date
      if (key !== shown) return;
      Object.assign(byId("detail-problem"), { textContent: error.message, hidden: false }).scrollIntoView({ block: "nearest" });
    }
  }
  return el("button", { type: "button", click, ...attributes }, label);
}

/** A refresh leaves the drawer alone unless it has something new to show. */
async function draw(answer, isRefresh = false) {
  const key = shown, turn = ++draws, kind = DETAILS.find(param);
  let title, content;
  try {
    [title, content] = await KINDS[kind](param(kind), { action, answer });
  } catch (error) {
    if (isRefresh && drawn) return; // the page says itself when the server is away
    [title, content] = ["Nothing to show", el("p.callout.bad", { role: "alert" }, error.message)];
  }
  const fresh = el("div", content);
  if (key !== shown || turn !== draws || (isRefresh && fresh.textContent === drawn)) return;
  drawn = fresh.textContent;
  byId("detail-title").textContent = title;
  refill(byId("detail-body"), [...fresh.childNodes]);
  if (!dialog.contains(document.activeElement)) byId("detail-title").focus();
  dialog.querySelector(".prevention")?.scrollIntoView({ block: "nearest" });
}

export async function refreshDetail() {
  if (SHARED.includes(DETAILS.find(param))) await draw(undefined, true);
}

export function showDetail() {
  const kind = DETAILS.find(param);
  const key = kind ? `${kind} ${param(kind)}` : null;
  if (key === shown) return;
  shown = key;
  drawn = null;
  if (!kind) {
    dialog.close();
    // A refresh may have replaced the link that opened the drawer.
    return [...document.querySelectorAll("main [data-key]")].find((node) => node.dataset.key === opener)?.focus();
  }
  if (!dialog.open) {
    opener = document.activeElement.dataset.key;
    byId("detail-title").textContent = "Loading…";
    byId("detail-body").replaceChildren();
    dialog.showModal();
  }
  draw();
}

/** `changed` is called after the user has altered something that panels show. */
export function wireDetails(changed) {
  onChange = changed;
  byId("close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("mousedown", (event) => event.clientX < dialog.offsetLeft && event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => shown && !dialog.open && go(detail()));
}
