// The light box: a study's film and one beside it, with the mouse and the keys that move them.

import { request, tell } from "../station.js";
import { Pane, freshView } from "./pane.js";

const ZOOM_STEP = 1.25;
const WHEEL_PIXELS_A_STEP = 100;
const WHEEL_LINE_PIXELS = 33;
const PIXELS_PER_MM = { least: 0.3, most: 200 };
const WIDTH = { least: 0.005, most: 20 };
const KEY_PAN_PIXELS = 80;
const KEY_WINDOW_PIXELS = 20;
// A drag over this many pixels moves the level by one window, or changes the width by a factor e.
const WINDOW_DRAG_PIXELS = 500;
const RIGHT_BUTTON = 2;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = {
  "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "reset", z: "actual", w: "window", r: "ruler",
  i: "invert", t: "turn", x: "mirror", a: "marks", l: "link", p: "beside", "[": "besideBefore",
  "]": "besideAfter", ",": "filmBefore", ".": "filmAfter", delete: "erase", backspace: "erase",
};

// It lasts from one study to the next.
let wantsPrior = true;

/** It fires "displayed" when one of the study's own films is first wholly on the screen. */
export class Viewer extends EventTarget {
  /** The ids of the study's films that have been on the screen, and of those that cannot be. */
  displayed = new Set();
  failed = new Set();
  #desk;
  #films;
  #besides;
  #own;
  #beside;
  #active;
  #tool = "pan";
  #isLinked = true;
  #lastBeside = 0;
  #audited = new Set();
  #sizes = new ResizeObserver(() => this.#refresh());

  constructor(desk, { films, firstId, priors, standards }, say) {
    super();
    this.#desk = desk;
    this.#films = films;
    this.#besides = [...priors, ...standards];
    this.#own = new Pane(desk.querySelector("#own-pane"), say);
    this.#beside = new Pane(desk.querySelector("#beside-pane"), say);
    this.#active = this.#own;
    for (const pane of this.#panes) this.#listenTo(pane);
    this.#own.addEventListener("displayed", () => this.#noteDisplayed());
    this.#onChoice("#film-choice", (index) => this.#showFilm(index));
    this.#onChoice("#beside-choice", (index) => this.#chooseBeside(index - 1));
    this.#showFilm(Math.max(films.findIndex((film) => film.id === firstId), 0));
    this.#showBeside(wantsPrior && priors.length ? 0 : -1);
  }

  get #panes() {
    return [this.#own, this.#beside];
  }

  /** The panes that an action moves: the one last pointed at, or both if they are in step. */
  get #moving() {
    return this.#isLinked ? this.#panes : [this.#active];
  }

  /** Whether the film in the study's pane is all there, or has failed. */
  get isSettled() {
    return this.#hasSeen(this.#own.entry) && (this.#own.film.isWhole || !!this.#own.film.error);
  }

  /** Resolves when the films that are now on the screen have arrived. */
  arrived() {
    return Promise.all(this.#panes.map((pane) => pane.film?.loaded));
  }

  /** Shows a film of the study that has not been displayed, and says whether there was one. */
  showUnseen() {
    const index = this.#films.findIndex((entry) => !this.#hasSeen(entry));
    if (index >= 0) this.#showFilm(index);
    return index >= 0;
  }

  focus() {
    this.#own.element.focus();
  }

  close() {
    this.#sizes.disconnect();
    for (const pane of this.#panes) pane.show(null);
  }

  /** Does what a key asks, and says whether it was one of the viewer's. */
  press({ key, shiftKey }) {
    if (!(key in ARROWS)) return this.run(KEYS[key.toLowerCase()]);
    const [x, y] = ARROWS[key];
    if (shiftKey) this.#window(x * KEY_WINDOW_PIXELS, y * KEY_WINDOW_PIXELS);
    else this.#pan(-x * KEY_PAN_PIXELS, -y * KEY_PAN_PIXELS);
    this.#refresh();
    return true;
  }

  /** Runs a command by its name, and says whether there is one. */
  run(name) {
    const active = this.#active;
    const besideIndex = this.#besides.indexOf(this.#beside.entry);
    const filmIndex = this.#films.indexOf(this.#own.entry);
    const command = {
      zoomIn: () => this.#zoom(ZOOM_STEP),
      zoomOut: () => this.#zoom(1 / ZOOM_STEP),
      actual: () => this.#showActualPixels(),
      reset: () => this.#reset(),
      window: () => this.#toggleTool("window"),
      ruler: () => this.#toggleTool("ruler"),
      invert: () => this.#invert(),
      turn: () => (active.quarterTurns = (active.quarterTurns + (active.isMirrored ? 3 : 1)) % 4),
      mirror: () => (active.isMirrored = !active.isMirrored),
      marks: () => this.#toggleMarks(),
      link: () => (this.#isLinked = !this.#isLinked),
      erase: () => this.#panes.forEach((pane) => (pane.rulers = [])),
      beside: () => this.#chooseBeside(besideIndex < 0 ? this.#lastBeside : -1),
      besideBefore: () => this.#chooseBeside(stepped(besideIndex, -1, this.#besides)),
      besideAfter: () => this.#chooseBeside(stepped(besideIndex, 1, this.#besides)),
      filmBefore: () => this.#showFilm(stepped(filmIndex, -1, this.#films)),
      filmAfter: () => this.#showFilm(stepped(filmIndex, 1, this.#films)),
    }[name];
    if (!command) return false;
    command();
    this.#refresh();
    return true;
  }

  #hasSeen({ id }) {
    return this.displayed.has(id) || this.failed.has(id);
  }

  #button(command) {
    return this.#desk.querySelector(`[data-command=${command}]`);
  }

  #onChoice(selector, choose) {
    this.#desk.querySelector(selector)?.addEventListener("change", ({ target }) => {
      choose(target.selectedIndex);
      this.focus();
    });
  }

  #setChoice(selector, index) {
    const choice = this.#desk.querySelector(selector);
    if (choice) choice.selectedIndex = index;
  }

  #showFilm(index) {
    if (this.#films[index] === this.#own.entry) return;
    this.#setChoice("#film-choice", index);
    for (const pane of this.#panes) pane.view = freshView();
    this.#own.show(this.#films[index]);
    this.#fetchMarks();
  }

  #toggleMarks() {
    this.#own.showsMarks = !this.#own.showsMarks && Boolean(this.#own.entry.marksUrl);
    this.#fetchMarks();
  }

  async #fetchMarks() {
    const { entry, showsMarks } = this.#own;
    if (!showsMarks || entry.layer) return;
    try {
      entry.layer = await (await request(entry.marksUrl)).json();
    } catch (error) {
      this.#own.showsMarks = false;
      tell(error.message, "error");
    }
    this.#refresh();
  }

  #chooseBeside(index) {
    wantsPrior = index >= 0;
    this.#showBeside(index);
  }

  #showBeside(index) {
    const entry = this.#besides[index] ?? null;
    if (entry) this.#lastBeside = index;
    else this.#active = this.#own;
    this.#setChoice("#beside-choice", entry ? index + 1 : 0);
    this.#beside.view = structuredClone(this.#own.view);
    this.#beside.show(entry);
  }

  #noteDisplayed() {
    const { entry, film } = this.#own;
    const seen = film.error ? this.failed : this.displayed;
    if (seen.has(entry.id)) return;
    seen.add(entry.id);
    this.dispatchEvent(new Event("displayed"));
  }

  #audit({ viewedUrl }) {
    if (!viewedUrl || this.#audited.has(viewedUrl)) return;
    this.#audited.add(viewedUrl);
    const sent = request(viewedUrl, { method: "POST", keepalive: true });
    sent.catch((error) => tell(error.message, "error"));
  }

  /** Lays the panes out again. Both films are fitted at one scale, so that sizes compare. */
  #refresh() {
    const shown = this.#panes.filter((pane) => pane.entry);
    for (const pane of shown) pane.measure();
    const fitting = shown.filter((pane) => pane.isReady).map((pane) => pane.scaleThatFits);
    for (const pane of this.#panes) {
      pane.fittedPixelsPerMm = fitting.length ? Math.min(...fitting) : 1;
      pane.element.dataset.tool = this.#tool;
      pane.redraw();
    }
    const pressed = {
      window: this.#tool === "window",
      ruler: this.#tool === "ruler",
      invert: this.#active.view.isInverted,
      marks: this.#own.showsMarks,
      link: this.#isLinked,
    };
    for (const [command, isPressed] of Object.entries(pressed)) {
      this.#button(command)?.setAttribute("aria-pressed", isPressed);
    }
  }

  #listenTo(pane) {
    const { element } = pane;
    this.#sizes.observe(element);
    pane.addEventListener("change", () => this.#refresh());
    pane.addEventListener("shown", () => this.#audit(pane.entry));
    element.addEventListener("focus", () => (this.#active = pane));
    element.addEventListener("contextmenu", (event) => event.preventDefault());
    element.addEventListener("pointerdown", (event) => this.#startDrag(pane, event));
    element.addEventListener("pointermove", (event) => pane.isReady && pane.pointAt(event));
    element.addEventListener("pointerleave", () => pane.pointAt(null));
    element.addEventListener("wheel", (event) => this.#turnWheel(pane, event), { passive: false });
  }

  #turnWheel(pane, event) {
    event.preventDefault();
    this.#active = pane;
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_PIXELS : 1);
    this.#zoom(ZOOM_STEP ** (-pixels / WHEEL_PIXELS_A_STEP), pane.offsetOf(event));
    this.#refresh();
  }

  #startDrag(pane, start) {
    if (!pane.isReady) return;
    this.#active = pane;
    let tool = start.shiftKey ? "ruler" : this.#tool;
    if (start.button) tool = start.button === RIGHT_BUTTON ? "window" : "pan";
    const ruler = { from: pane.filmPointOf(start) };
    let last = start;
    const move = (event) => {
      const x = event.clientX - last.clientX;
      const y = event.clientY - last.clientY;
      last = event;
      if (tool === "pan") this.#pan(x, y);
      if (tool === "window") this.#window(x, y);
      if (tool === "ruler") {
        if (!ruler.to) pane.rulers.push(ruler);
        ruler.to = pane.filmPointOf(event);
      }
      this.#refresh();
    };
    const drag = new AbortController();
    const { element } = pane;
    element.setPointerCapture(start.pointerId);
    element.addEventListener("pointermove", move, { signal: drag.signal });
    element.addEventListener("lostpointercapture", () => drag.abort(), { once: true });
  }

  #pan(x, y) {
    for (const { view, pixelsPerMm } of this.#moving) {
      view.panMm.x += (x * devicePixelRatio) / pixelsPerMm;
      view.panMm.y += (y * devicePixelRatio) / pixelsPerMm;
    }
  }

  /** Zooms about a point, which is given from the pane's middle. */
  #zoom(factor, about = { x: 0, y: 0 }) {
    for (const { view, pixelsPerMm: before } of this.#moving) {
      const after = clamped(before * factor, PIXELS_PER_MM);
      view.panMm.x += about.x / after - about.x / before;
      view.panMm.y += about.y / after - about.y / before;
      view.pixelsPerMm = after;
    }
  }

  #showActualPixels() {
    const pane = this.#active;
    if (pane.isReady) this.#zoom(1 / Math.min(...pane.spacing) / pane.pixelsPerMm);
  }

  #window(x, y) {
    for (const { view } of this.#moving) {
      view.level += (view.width * y) / WINDOW_DRAG_PIXELS;
      view.width = clamped(view.width * Math.exp(x / WINDOW_DRAG_PIXELS), WIDTH);
    }
  }

  /** Exchanges black and white, and leaves the window on the same values. */
  #invert() {
    for (const { view } of this.#moving) {
      view.isInverted = !view.isInverted;
      view.level = -view.level;
    }
  }

  #reset() {
    for (const pane of this.#panes) {
      Object.assign(pane, { view: freshView(), quarterTurns: 0, isMirrored: false });
    }
  }

  #toggleTool(tool) {
    this.#tool = this.#tool === tool ? "pan" : tool;
  }
}

function clamped(value, { least, most }) {
  return Math.min(Math.max(value, least), most);
}

function stepped(index, step, list) {
  return index < 0 ? 0 : (index + step + list.length) % list.length;
}
