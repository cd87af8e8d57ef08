// Turns a film's 16-bit codes into the greys on a canvas. It needs no GPU.

const CODES = 0x10000;
const OPAQUE = 0xff000000;
const ALL_CHANNELS = 0x010101;
const WHITE = 255;
const OUTSIDE = -1;

/** The canvas's pixel for each code, under a window from the value `low` to the value `high`. */
export function greyTable({ slope, intercept, curve }, low, high, isInverted) {
  const table = new Uint32Array(CODES);
  const last = curve.length - 1;
  for (let code = 0; code < CODES; code++) {
    const share = (code * slope + intercept - low) / (high - low);
    const place = Math.min(Math.max(share, 0), 1) * last;
    const point = Math.min(Math.floor(place), last - 1);
    const grey = curve[point] + (curve[point + 1] - curve[point]) * (place - point);
    table[code] = OPAQUE | (Math.round((isInverted ? 1 - grey : grey) * WHITE) * ALL_CHANNELS);
  }
  return table;
}

/**
 * Fills an ImageData with a film. `toScreen` takes the film's pixels to the canvas's, and may
 * scale, mirror and turn by quarters. Codes are interpolated first, and windowed afterwards.
 */
export function paint(image, film, toScreen, table) {
  const { a, b, c, d } = toScreen;
  const largestScale = Math.max(...[a, b, c, d].map(Math.abs));
  const coarsest = Math.floor(Math.log2(Math.min(...film.description.size)));
  const wanted = Math.floor(-Math.log2(largestScale) + Number.EPSILON);
  const { codes, columns, rows, number } = film.level(Math.min(Math.max(wanted, 0), coarsest));
  const toLevel = toScreen.scale(2 ** number).inverse();
  const alongRow = { start: toLevel.e, length: columns, stride: 1 };
  const downColumn = { start: toLevel.f, length: rows, stride: columns };
  const isTurned = Math.abs(b) > Math.abs(a);
  const xs = isTurned
    ? samples(image.width, toLevel.b, downColumn)
    : samples(image.width, toLevel.a, alongRow);
  const ys = isTurned
    ? samples(image.height, toLevel.c, alongRow)
    : samples(image.height, toLevel.d, downColumn);
  const pixels = new Uint32Array(image.data.buffer).fill(OPAQUE);
  for (let y = 0; y < image.height; y++) {
    if (ys.before[y] === OUTSIDE) continue;
    const row = pixels.subarray(y * image.width, (y + 1) * image.width);
    paintRow(row, codes, table, xs, ys.before[y], ys.after[y], ys.weight[y]);
  }
}

function paintRow(row, codes, table, { before, after, weight }, above, below, downwards) {
  for (let x = 0; x < row.length; x++) {
    const left = before[x];
    if (left === OUTSIDE) continue;
    const right = after[x];
    const upper = codes[above + left] + (codes[above + right] - codes[above + left]) * weight[x];
    const lower = codes[below + left] + (codes[below + right] - codes[below + left]) * weight[x];
    row[x] = table[(upper + (lower - upper) * downwards + 0.5) | 0];
  }
}

/** For each pixel along one side of the canvas: the two codes that it lies between, and where. */
function samples(count, step, { start, length, stride }) {
  const before = new Int32Array(count).fill(OUTSIDE);
  const after = new Int32Array(count);
  const weight = new Float32Array(count);
  for (let pixel = 0; pixel < count; pixel++) {
    const place = start + (pixel + 0.5) * step;
    if (place < 0 || place >= length) continue;
    const fromFirstCentre = Math.min(Math.max(place - 0.5, 0), length - 1);
    const index = Math.floor(fromFirstCentre);
    before[pixel] = index * stride;
    after[pixel] = Math.min(index + 1, length - 1) * stride;
    weight[pixel] = fromFirstCentre - index;
  }
  return { before, after, weight };
}
