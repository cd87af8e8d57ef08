// The reading desk: it signs, and goes from study to study without leaving the page.

import { request, tell } from "../station.js";
import { filmAt, holdOnly } from "./films.js";
import { Record } from "./record.js";
import { Viewer } from "./viewer.js";

// Nothing is signed until the film has been on the screen, and the key left alone, for this long.
const LOOK_MS = 1000;
const HEARTBEAT_MS = 60_000;
const UNAUTHORIZED = 401;
const KEYS = { n: "normal", s: "skip", u: "back", "?": "help" };

const main = document.getElementById("main");
let desk = null;
let previousUrl = null;
let wasUsed = false;

class Desk {
  #element = document.getElementById("desk");
  #urls = this.#element.dataset;
  #study = JSON.parse(this.#urls.viewer);
  #say = (name, values = {}) =>
    this.#study.words[name].replace(/\{(\w+)\}/g, (_, gap) => values[gap]);
  #viewer = new Viewer(this.#element, this.#study, this.#say);
  #record = new Record(document.getElementById("record"), this.#urls.saveDraftUrl, this.#say);
  #isBusy = false;
  #quietSince = Infinity;
  #arming = 0;
  #opening = null;

  constructor() {
    const { films, priors, standards } = this.#study;
    this.filmUrls = [...films, ...priors, ...standards].map((film) => film.url);
    holdOnly(this.filmUrls);
    this.#viewer.addEventListener("displayed", () => this.#noteDisplayed());
    this.#element.addEventListener("click", (event) => this.#click(event));
    this.#element.querySelector("#withdrawal form")?.addEventListener("submit", (event) => {
      if (event.submitter.formMethod === "dialog") return;
      event.preventDefault();
      event.target.closest("dialog").close();
      this.#act(this.#urls.withdrawUrl, new FormData(event.target));
    });
    this.#showArmed(false);
    this.#viewer.focus();
    this.keepOpen(true);
  }

  get isSaved() {
    return this.#record.isSaved;
  }

  /** Tells the server that the study is still open, and fetches the next one's films ahead. */
  async keepOpen(isInUse) {
    if (this.#isBusy) return;
    const url = new URL(this.#urls.keepOpenUrl, location);
    if (!isInUse) url.searchParams.set("idle", "");
    try {
      this.#opening = request(url, { method: "POST", background: !isInUse });
      const { ahead } = await (await this.#opening).json();
      await this.#viewer.arrived();
      if (!ahead.length || desk !== this) return;
      holdOnly([...this.filmUrls, ...ahead]);
      for (const film of [...this.#study.films.map((each) => each.url), ...ahead]) {
        if (desk === this) await filmAt(film, { isAhead: true }).loaded;
      }
    } catch (error) {
      if (error.status === UNAUTHORIZED) location.reload();
    }
  }

  /** Gives the study back to the other readers. If that fails, the mark expires by itself. */
  leave() {
    const options = { method: "POST", background: true, keepalive: true };
    request(this.#urls.closeUrl, options).catch(() => {});
  }

  press(event) {
    const { key, target } = event;
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    const hasModifier = event.ctrlKey || event.metaKey;
    const isInForm = target.matches("input, select, #record summary");
    let isOurs = true;
    if (key === "Enter" && hasModifier) this.#run("sign", event);
    else if (key === "Escape") this.#viewer.focus();
    else if (hasModifier || event.altKey || isInForm) isOurs = false;
    else if (key.toLowerCase() in KEYS) this.#run(KEYS[key.toLowerCase()], event);
    else isOurs = this.#record.goToSection(Number(key)) || this.#viewer.press(event);
    if (isOurs) event.preventDefault();
    // Words that were meant for the form must not sign the film at their first "n".
    else if (!isInForm && !hasModifier && key.length === 1) this.#waitForQuiet();
  }

  #click(event) {
    const command = event.target.closest("[data-command]")?.dataset.command;
    if (!command) return;
    // After a click with the mouse, the keys belong to the film again.
    if (event.detail) this.#viewer.focus();
    if (!this.#viewer.run(command)) this.#run(command, event);
  }

  #run(command, event) {
    if (command === "sign" || command === "normal") this.#sign(command, event);
    if (event.repeat) return;
    if (command === "skip") this.#act(this.#urls.skipUrl);
    if (command === "back" && previousUrl) location.assign(previousUrl);
    if (command === "help") document.getElementById("help").showModal();
    if (command === "withdraw") document.getElementById("withdrawal").showModal();
  }

  #noteDisplayed() {
    document.getElementById("elsewhere").hidden = !this.#viewer.failed.size;
    this.#waitForQuiet();
  }

  #waitForQuiet() {
    this.#quietSince = performance.now();
    this.#showArmed(false);
    clearTimeout(this.#arming);
    this.#arming = setTimeout(() => this.#showArmed(this.#viewer.isSettled), LOOK_MS);
  }

  #showArmed(isArmed) {
    const buttons = this.#element.querySelectorAll("[data-command=sign], [data-command=normal]");
    for (const button of buttons) button.ariaDisabled = !isArmed;
  }

  /** A held, bouncing or hammered key never signs, since each press starts the wait anew. */
  #sign(command, event) {
    if (this.#isBusy || !this.#element.querySelector(`[data-command=${command}]`)) return;
    const hasLooked = this.#viewer.isSettled && event.timeStamp - this.#quietSince >= LOOK_MS;
    this.#waitForQuiet();
    if (event.repeat) return;
    if (!hasLooked) return tell(this.#say("not_yet"), "warning");
    if (this.#viewer.showUnseen()) return tell(this.#say("another_film"), "warning");
    const body = this.#record.data;
    if (command === "normal") body.set("normal", "");
    for (const id of this.#viewer.displayed) body.append("displayed", id);
    this.#act(this.#urls.signUrl, body);
  }

  /** Sends an action, and shows the study that the server answers with. */
  async #act(url, body) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      // Neither may arrive after the action, and bring back a mark or a draft that it ended.
      await Promise.allSettled([this.#opening, this.#record.save()]);
      const reply = await (await request(url, { method: "POST", body })).json();
      if (reply.html) return this.#giveWayTo(reply);
      if (reply.url) return location.assign(reply.url);
      tell(reply.message, reply.tone);
      this.#record.goToPart(reply.part);
    } catch (error) {
      tell(error.message, "error");
    }
    this.#isBusy = false;
  }

  #giveWayTo({ url, html, message, tone }) {
    const isAnother = new URL(url, location).pathname !== location.pathname;
    if (isAnother) previousUrl = location.href;
    clearTimeout(this.#arming);
    this.#viewer.close();
    main.innerHTML = html;
    history.replaceState(null, "", url);
    document.querySelector("header [name=next]").value = url;
    desk = new Desk();
    tell(message, tone);
    if (!isAnother) return;
    const back = Object.assign(document.createElement("a"), { href: previousUrl });
    back.textContent = this.#say("back");
    document.querySelector("#messages p").append(" ", back);
  }
}

desk = new Desk();
document.addEventListener("keydown", (event) => desk.press(event));
for (const use of ["keydown", "pointermove", "wheel"]) {
  document.addEventListener(use, () => (wasUsed = true), { passive: true });
}
setInterval(() => {
  desk.keepOpen(wasUsed);
  wasUsed = false;
}, HEARTBEAT_MS);
addEventListener("beforeunload", (event) => {
  if (!desk.isSaved) event.preventDefault();
});
addEventListener("pagehide", () => desk.leave());
addEventListener("pageshow", (event) => event.persisted && location.reload());
