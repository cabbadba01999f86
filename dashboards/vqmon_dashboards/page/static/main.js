// Shows the view that the URL names, and keeps it fresh.

import { get } from "./api.js";
import { Breakdown } from "./breakdown.js";
import { releaseCharts } from "./charts.js";
import { isLive, showFilters, showRange, wireControls } from "./controls.js";
import { refreshDetail, showDetail, wireDetails } from "./details.js";
import { byId, el, refill } from "./dom.js";
import { Explorer } from "./explorer.js";
import { Card } from "./panels.js";
import { showPeriod } from "./period.js";
import { offerSignOut } from "./session.js";
import { FILTERS, SEARCH, cleared, detail, linkTo, param, scope, wheres } from "./state.js";
import { setTones } from "./tables.js";

const CARDS = { breakdown: Breakdown, explorer: Explorer };
const PULSE_MS = 500;
const STALE_MS = 30_000; // ages and the range move on even when no figure changes

let views, view, cards = [], choices = {}, pulse, shown, loader;
let loadedAt = 0, restUntil = 0, loadedChange;

/** A screen reader would read out the same text again if it were set anew. */
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

const complain = (message) => say("problem", message);

function showView() {
  const wanted = views.find(({ id }) => id === param("view")) ?? views[0];
  refill(byId("views"), views.map(({ id, title }) => el("a", {
    ...linkTo({ view: id, ...detail(), ...cleared(SEARCH) }, id), "aria-current": id === wanted.id ? "page" : null,
  }, title)));
  if (wanted === view) return;
  view = wanted;
  document.title = `${view.title} · vqmon`;
  byId("title").textContent = view.title;
  byId("question").textContent = view.question;
  releaseCharts(byId("content"));
  cards = view.panels.map((panel) => new (CARDS[panel.id] ?? Card)(panel));
  refill(byId("content"), cards.map((card) => card.node));
  cards.find((card) => card.panel.opens === "incident")?.node.after(el("p.action",
    el("a.button", linkTo(detail("review", "queue"), "review"), "Open the review queue"),
    "Label a few sampled calls, to measure the detectors and correct their rates."));
  byId("views").querySelector("[aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
}

function readScope() {
  try {
    const found = scope(pulse.now);
    complain("");
    return found;
  } catch (error) {
    complain(error.message);
    return null;
  }
}

async function load() {
  loader?.abort();
  const { signal } = (loader = new AbortController());
  const began = performance.now();
  restUntil = Infinity;
  loadedChange = pulse.changed;
  const query = readScope();
  // What went wrong on the way in shows under Pipeline, even before the first call is stored.
  byId("welcome").hidden = Boolean(pulse.has_calls);
  byId("content").hidden = !query || (!pulse.has_calls && view.id !== "pipeline");
  if (byId("content").hidden) showPeriod(query, null);
  else {
    const framing = get("page/frame", query, signal).then((frame) => {
      showFilters((choices = frame.choices));
      showPeriod(query, frame);
      return { ...query, step: frame.step, marks: frame.marks };
    });
    framing.catch(() => {}); // each chart reports it
    const isFiltered = FILTERS.some(param) || wheres().length > 0;
    const unfiltered = isFiltered ? get("page/unfiltered", query, signal) : Promise.resolve({});
    unfiltered.catch(() => {}); // each card reports it
    let gaps; // asked for only if a panel is empty
    await Promise.all(cards.map(async (card) => {
      try {
        const rows = await card.fetch(query, signal);
        const ignored = (await unfiltered)[card.panel.id] ?? [];
        const frame = card.isChart ? await framing : {};
        const gap = card.panel.has_gaps && card.isEmpty(rows) ? (await (gaps ??= get("page/gaps", query, signal)))[card.panel.id] : undefined;
        if (!signal.aborted) await card.show(rows, { ...frame, gap }, ignored);
      } catch (error) {
        if (!signal.aborted) card.fail(error);
      }
    }));
  }
  if (signal.aborted) return;
  loadedAt = performance.now();
  // Rest in step with the loading, so that an open page never keeps the store busy.
  restUntil = loadedAt + (loadedAt - began) / 2;
}

function navigate() {
  showView();
  showRange(readScope());
  showFilters(choices);
  showDetail();
  const key = JSON.stringify([...["view", "from", "to", "by", ...FILTERS, ...SEARCH].map(param), wheres()]);
  if (key === shown) return;
  shown = key;
  for (const card of cards) card.node.setAttribute("aria-busy", true);
  load();
}

async function start() {
  const catalogue = await get("page/catalogue");
  await offerSignOut(complain);
  views = catalogue.views;
  setTones(catalogue.tones);
  say("banner", catalogue.banner ?? "");
  addEventListener("popstate", navigate);
  navigate();
}

async function keepFresh() {
  let lost = false;
  for (;;) {
    try {
      if (!views || !document.hidden) {
        pulse = await get("page/pulse");
        say("notices", pulse.notices.join(" "));
        const now = performance.now();
        const due = pulse.changed !== loadedChange || now > loadedAt + STALE_MS;
        if (!views) await start();
        else if (lost || (isLive() && due && now > restUntil)) Promise.all([refreshDetail(), load()]);
        lost = false;
      }
    } catch (error) {
      lost = true;
      complain(`${error.message} What is shown may be out of date. Trying again.`);
    }
    await new Promise((wake) => setTimeout(wake, lost ? 3 * PULSE_MS : PULSE_MS));
  }
}

wireControls(() => scope(pulse.now), () => cards.forEach((card) => card.isChart && card.redraw()));
wireDetails(load);
document.addEventListener("changed", () => load());
keepFresh();
