// Keeps the worklist's rows live, and filters them without leaving the page.

import { request, tell } from "../station.js";

const REFRESH_MS = 10_000;
const UNAUTHORIZED = 401;
// These say nothing of any worker, so the address may keep them for a reload.
const KEPT_IN_ADDRESS = ["list", "priority", "days", "page"];

const filters = document.getElementById("filters");
const rows = document.getElementById("rows");
let asked = new FormData(filters);
let shownMarkup = null;
let pending = null;
let hasFailed = false;

async function load({ background }) {
  pending?.abort();
  const own = new AbortController();
  pending = own;
  try {
    const options = { method: "POST", body: asked, background, signal: own.signal };
    show(await (await request(filters.action, options)).text());
    if (hasFailed) tell("");
    hasFailed = false;
  } catch (error) {
    if (own.signal.aborted) return;
    if (error.status === UNAUTHORIZED) location.reload();
    hasFailed = true;
    tell(error.message, "error");
  } finally {
    if (pending === own) pending = null;
  }
}

function show(markup) {
  if (markup === shownMarkup) return;
  shownMarkup = markup;
  const focused = rows.contains(document.activeElement) ? document.activeElement.id : "";
  rows.innerHTML = markup;
  document.getElementById(focused)?.focus({ preventScroll: true });
}

function ask(submitter) {
  asked = new FormData(filters, submitter);
  const kept = KEPT_IN_ADDRESS.filter((name) => asked.get(name) && !asked.get("search"));
  const address = new URL(filters.action);
  address.search = new URLSearchParams(kept.map((name) => [name, asked.get(name)]));
  history.replaceState(null, "", address);
  load({ background: false });
}

filters.addEventListener("submit", (event) => {
  event.preventDefault();
  ask(event.submitter);
});

document.addEventListener("change", ({ target }) => {
  if (target.form !== filters || target.type === "search") return;
  filters.elements.search.value = "";
  ask();
});

filters.elements.search.addEventListener("input", ({ target }) => {
  if (!target.value) ask();
});

asked.set("page", document.getElementById("position").dataset.page);
setInterval(() => {
  if (!pending && !document.hidden) load({ background: true });
}, REFRESH_MS);
