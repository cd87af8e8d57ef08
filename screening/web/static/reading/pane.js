// One film on the screen: where it lies, how it is windowed, and what is drawn over it.

import { Pen } from "./drawing.js";
import { filmAt } from "./films.js";
import { greyTable, paint } from "./painting.js";

// A film with no spacing is laid out as if it were as long as the usual chest film.
const USUAL_LENGTH_MM = 430;
const QUARTER_TURN = 90;

/** The view of a film that has just been opened. With no `pixelsPerMm`, the film fits the pane. */
export function freshView() {
  return { pixelsPerMm: null, panMm: { x: 0, y: 0 }, level: 0, width: 1, isInverted: false };
}

/**
 * It fires "change" when its film or its size has changed, "shown" when any picture of a film is
 * on the screen, and "displayed" when the whole film is, or the reason why it cannot be.
 */
export class Pane extends EventTarget {
  entry = null;
  film = null;
  view = freshView();
  fittedPixelsPerMm = 1;
  quarterTurns = 0;
  isMirrored = false;
  showsMarks = false;
  rulers = [];
  #say;
  #picture;
  #drawing;
  #image = null;
  #painted = "";
  #table = { key: "", greys: null };
  #frame = 0;
  #pointer = null;
  #onFilmChange = () => this.dispatchEvent(new Event("change"));

  constructor(element, say) {
    super();
    this.element = element;
    this.#say = say;
    this.#picture = element.querySelector(".picture");
    this.#drawing = element.querySelector(".drawing");
  }

  get isReady() {
    return Boolean(this.film?.description && !this.film.error);
  }

  get pixelsPerMm() {
    return this.view.pixelsPerMm ?? this.fittedPixelsPerMm;
  }

  /** The width and the height of one of the film's pixels, in mm. */
  get spacing() {
    const { spacing_mm: known, size } = this.film.description;
    const assumed = USUAL_LENGTH_MM / Math.max(...size);
    return known ?? [assumed, assumed];
  }

  /** The scale at which the whole film just fits. */
  get scaleThatFits() {
    const sidesMm = this.film.description.size.map((side, axis) => side * this.spacing[axis]);
    if (this.quarterTurns % 2) sidesMm.reverse();
    return Math.min(this.#picture.width / sidesMm[0], this.#picture.height / sidesMm[1]);
  }

  /** Takes the film's pixels to the canvas's. Its corner lies on a whole pixel. */
  get toScreen() {
    const [columns, rows] = this.film.description.size;
    const { x, y } = this.view.panMm;
    const matrix = new DOMMatrix()
      .translate(this.#picture.width / 2, this.#picture.height / 2)
      .scale(this.pixelsPerMm)
      .translate(x, y)
      .scale(this.isMirrored ? -1 : 1, 1)
      .rotate(this.quarterTurns * QUARTER_TURN)
      .scale(...this.spacing)
      .translate(-columns / 2, -rows / 2);
    matrix.e = Math.round(matrix.e);
    matrix.f = Math.round(matrix.f);
    return matrix;
  }

  /** Shows a film, or with null hides the pane. */
  show(entry) {
    this.film?.removeEventListener("change", this.#onFilmChange);
    this.entry = entry;
    this.film = entry && filmAt(entry.url);
    this.film?.addEventListener("change", this.#onFilmChange);
    this.element.hidden = !entry;
    this.quarterTurns = 0;
    this.isMirrored = false;
    this.rulers = [];
    this.#painted = "";
    this.#table.key = "";
    this.dispatchEvent(new Event("change"));
  }

  /** Gives the canvases one pixel for each of the screen's. */
  measure() {
    const { width, height } = this.element.getBoundingClientRect();
    const columns = Math.max(Math.floor(width * devicePixelRatio), 1);
    const rows = Math.max(Math.floor(height * devicePixelRatio), 1);
    for (const canvas of [this.#picture, this.#drawing]) {
      canvas.style.width = `${columns / devicePixelRatio}px`;
      canvas.style.height = `${rows / devicePixelRatio}px`;
      if (canvas.width === columns && canvas.height === rows) continue;
      Object.assign(canvas, { width: columns, height: rows });
      this.#painted = "";
    }
  }

  /** Where a pointer is, in the canvas's pixels. */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.#picture.getBoundingClientRect();
    return { x: (clientX - left) * devicePixelRatio, y: (clientY - top) * devicePixelRatio };
  }

  /** Where a pointer is, in the film's pixels. */
  filmPointOf(event) {
    return this.toScreen.inverse().transformPoint(this.pointOf(event));
  }

  /** How far a pointer is from the pane's middle, in the canvas's pixels. */
  offsetOf(event) {
    const { x, y } = this.pointOf(event);
    return { x: x - this.#picture.width / 2, y: y - this.#picture.height / 2 };
  }

  /** Reads out the film's value under a pointer. */
  pointAt(event) {
    this.#pointer = event && this.filmPointOf(event);
    this.redraw();
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.entry) this.#draw();
    });
  }

  #draw() {
    const { film } = this;
    this.#write("caption", [this.entry.name, film.description?.view]);
    this.#write("state", [this.#state()]);
    const pen = new Pen(this.#drawing);
    if (this.isReady) {
      this.#paint();
      this.#drawOver(pen);
      this.#describe();
      this.dispatchEvent(new Event("shown"));
    } else {
      this.#picture.getContext("2d").reset();
      for (const corner of ["notes", "legend", "measures", "readout"]) this.#write(corner, []);
    }
    if (film.isWhole || film.error) this.dispatchEvent(new Event("displayed"));
  }

  #state() {
    const { error } = this.film;
    if (error) return "status" in error ? error.message : this.#say("cut_short");
    return this.film.description ? "" : this.#say("loading");
  }

  /** The window's two ends, in the file's values. A higher level darkens any film. */
  #window() {
    const { low, high, is_inverted: isNegative } = this.film.description.greys;
    const direction = isNegative === this.view.isInverted ? 1 : -1;
    const middle = (low + high) / 2 + direction * this.view.level * (high - low);
    const half = ((high - low) * this.view.width) / 2;
    return [middle - half, middle + half];
  }

  #paint() {
    const { greys } = this.film.description;
    const tone = [...this.#window(), greys.is_inverted !== this.view.isInverted];
    if (this.#table.key !== String(tone)) {
      this.#table = { key: String(tone), greys: greyTable(greys, ...tone) };
    }
    const { toScreen } = this;
    const picture = String([tone, toScreen, this.film.isWhole]);
    if (picture === this.#painted) return;
    const { width, height } = this.#picture;
    if (this.#image?.width !== width || this.#image.height !== height) {
      this.#image = new ImageData(width, height);
    }
    paint(this.#image, this.film, toScreen, this.#table.greys);
    this.#picture.getContext("2d").putImageData(this.#image, 0, 0);
    this.#painted = picture;
  }

  #drawOver(pen) {
    const { toScreen } = this;
    const { corner, spacing_mm: spacing, is_estimated: isEstimated } = this.film.description;
    if (spacing) {
      const fromMm = toScreen.translate(...corner).scale(1 / spacing[0], 1 / spacing[1]);
      const marks = this.showsMarks ? (this.entry.layer?.marks ?? []) : [];
      for (const mark of marks) pen.mark(mark, fromMm);
      pen.scale(this.pixelsPerMm, (mm) => `${isEstimated ? "≈ " : ""}${mm} mm`);
    }
    for (const ruler of this.rulers) {
      const ends = [ruler.from, ruler.to].map((end) => toScreen.transformPoint(end));
      pen.ruler(...ends, this.#length(ruler));
    }
  }

  #length({ from, to }) {
    const { spacing_mm: spacing, is_estimated: isEstimated } = this.film.description;
    const [xMm, yMm] = spacing ?? [1, 1];
    const length = Math.hypot((to.x - from.x) * xMm, (to.y - from.y) * yMm);
    if (!spacing) return this.#say("length_unknown", { length: length.toFixed(0) });
    return this.#say(isEstimated ? "length_estimated" : "length", { length: length.toFixed(1) });
  }

  #describe() {
    const { description, isWhole } = this.film;
    const say = this.#say;
    this.#write("notes", [
      !isWhole && say("preview"),
      ...description.notes,
      this.isMirrored && say("mirrored"),
      description.is_estimated && say("estimated"),
      !description.spacing_mm && say("no_spacing"),
    ]);
    this.#write("legend", this.showsMarks ? (this.entry.layer?.legend ?? []) : []);
    this.#write("measures", this.rulers.map((ruler) => this.#length(ruler)));
    const [low, high] = this.#window();
    const width = Math.round(high - low + 1);
    const level = Math.round((low + high + 1) / 2);
    const percent = Math.round(100 * this.pixelsPerMm * Math.min(...this.spacing));
    this.#write("readout", [this.#value(), say("window", { width, level }), `${percent}%`]);
  }

  #value() {
    if (!this.#pointer || !this.film.isWhole) return "";
    const { codes, columns, rows } = this.film.level(0);
    const x = Math.floor(this.#pointer.x);
    const y = Math.floor(this.#pointer.y);
    if (x < 0 || y < 0 || x >= columns || y >= rows) return "";
    const { slope, intercept } = this.film.description.greys;
    const value = codes[y * columns + x] * slope + intercept;
    return this.#say("value", { value: Number(value.toPrecision(6)) });
  }

  #write(corner, lines) {
    const element = this.element.querySelector(`.${corner}`);
    const text = lines.filter(Boolean).join("\n");
    if (element.textContent !== text) element.textContent = text;
  }
}
