// Draws lines and labels over a film: the models' marks, the rulers and the scale.

const MARK_COLOURS = { small: "#ffbe28", large: "#ff8a80", finding: "#ffffff", change: "#d9a0ff" };
const RULER_COLOUR = "#7dffb0";
const FONT_PX = 13;
const TICK_PX = 5;
const SCALE_LENGTHS_MM = [100, 50, 10, 5, 1];
const SCALE_TICKS = 5;

/** A pen for one frame. It takes points in the canvas's own pixels. */
export class Pen {
  #context;

  constructor(canvas) {
    this.#context = canvas.getContext("2d");
    this.#context.reset();
    this.#context.font = `${FONT_PX * devicePixelRatio}px system-ui, sans-serif`;
    this.#context.lineJoin = "round";
  }

  /** `toScreen` takes a mark's millimetres to the canvas. */
  mark({ kind, centre, size, label, outline }, toScreen) {
    const [x, y] = centre;
    const [width, height] = size;
    const shape = new Path2D();
    if (outline.length) {
      for (const corner of outline) shape.lineTo(...corner);
      shape.closePath();
    } else if (kind === "large") {
      shape.rect(x - width / 2, y - height / 2, width, height);
    } else {
      shape.ellipse(x, y, width / 2, height / 2, 0, 0, 2 * Math.PI);
    }
    const path = new Path2D();
    path.addPath(shape, toScreen);
    this.#stroke(path, MARK_COLOURS[kind]);
    // A named finding often lies within a large opacity, so their labels take opposite sides.
    const anchor = toScreen.transformPoint({ x, y });
    const reach = (Math.hypot(toScreen.a, toScreen.b) * height) / 2;
    anchor.y += kind === "large" ? -reach : reach + 2 * FONT_PX * devicePixelRatio;
    if (label) this.#label(label, anchor, MARK_COLOURS[kind], "center");
  }

  ruler(from, to, label) {
    this.#stroke(ticked(from, to, 1), RULER_COLOUR);
    this.#label(label, to.y < from.y ? to : from, RULER_COLOUR, "center");
  }

  /** An upright scale at the right edge. `words` gives the label for a length in mm. */
  scale(pixelsPerMm, words) {
    const { width, height } = this.#context.canvas;
    const lengthMm = SCALE_LENGTHS_MM.find((mm) => mm * pixelsPerMm < height / 3) ?? 1;
    const x = width - 2 * TICK_PX * devicePixelRatio;
    const top = { x, y: (height - lengthMm * pixelsPerMm) / 2 };
    const bottom = { x, y: (height + lengthMm * pixelsPerMm) / 2 };
    this.#stroke(ticked(top, bottom, SCALE_TICKS), "#b8c2cc");
    this.#label(words(lengthMm), top, "#b8c2cc", "right");
  }

  #stroke(path, colour) {
    for (const [style, width] of [["#0008", 3.5], [colour, 1.8]]) {
      this.#context.strokeStyle = style;
      this.#context.lineWidth = width * devicePixelRatio;
      this.#context.stroke(path);
    }
  }

  #label(text, { x, y }, colour, alignment) {
    const context = this.#context;
    const margin = alignment === "center" ? context.measureText(text).width / 2 : 0;
    const within = Math.min(Math.max(x, margin), context.canvas.width - margin);
    const above = y - 2 * TICK_PX * devicePixelRatio;
    context.textAlign = alignment;
    context.strokeStyle = "#000";
    context.lineWidth = 3 * devicePixelRatio;
    context.strokeText(text, within, above);
    context.fillStyle = colour;
    context.fillText(text, within, above);
  }
}

/** A line with a tick at each end, and between its equal parts. */
function ticked(from, to, parts) {
  const across = Math.atan2(to.y - from.y, to.x - from.x) + Math.PI / 2;
  const dx = Math.cos(across) * TICK_PX * devicePixelRatio;
  const dy = Math.sin(across) * TICK_PX * devicePixelRatio;
  const path = new Path2D();
  path.moveTo(from.x, from.y);
  path.lineTo(to.x, to.y);
  for (let part = 0; part <= parts; part++) {
    const x = from.x + ((to.x - from.x) * part) / parts;
    const y = from.y + ((to.y - from.y) * part) / parts;
    path.moveTo(x - dx, y - dy);
    path.lineTo(x + dx, y + dy);
  }
  return path;
}
