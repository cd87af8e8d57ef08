// Fetches films, and holds the few that are needed now or next. None is ever written to disk.

import { request } from "../station.js";

const MOST_HELD_PIXELS = 80_000_000;
const held = new Map();

/** Reads exact numbers of bytes from a response as they arrive. */
class ByteReader {
  #stream;
  #rest = new Uint8Array();

  constructor(response) {
    this.#stream = response.body.getReader();
  }

  async read(length) {
    const bytes = new Uint8Array(length);
    let filled = 0;
    while (filled < length) {
      if (!this.#rest.length) {
        const { value, done } = await this.#stream.read();
        if (done) throw new RangeError("the response ended early");
        this.#rest = value;
      }
      const piece = this.#rest.subarray(0, length - filled);
      bytes.set(piece, filled);
      filled += piece.length;
      this.#rest = this.#rest.subarray(piece.length);
    }
    return bytes.buffer;
  }

  async readLevel([columns, rows]) {
    const buffer = await this.read(columns * rows * Uint16Array.BYTES_PER_ELEMENT);
    return { columns, rows, codes: new Uint16Array(buffer) };
  }
}

/**
 * A film's 16-bit codes at full size, which is level 0, and at each half of that.
 * It fires "change" when its preview has come, when it is whole, and when it has failed.
 */
class Film extends EventTarget {
  description = null;
  error = null;
  #levels = [];
  #fetching = new AbortController();

  get isWhole() {
    return Boolean(this.#levels[0]);
  }

  get pixelCount() {
    return this.description ? this.description.size[0] * this.description.size[1] : 0;
  }

  /** The level with this number or, until the film is whole, the nearest that has come. */
  level(wanted) {
    const number = Math.max(wanted, this.#levels.findIndex(Boolean));
    this.#levels[number] ??= halved(this.level(number - 1));
    return { ...this.#levels[number], number };
  }

  async load(url, isAhead) {
    try {
      const address = new URL(url, location);
      if (isAhead) address.searchParams.set("ahead", "");
      const options = { background: isAhead, signal: this.#fetching.signal };
      const bytes = new ByteReader(await request(address, options));
      const [length] = new Uint32Array(await bytes.read(Uint32Array.BYTES_PER_ELEMENT));
      const description = JSON.parse(new TextDecoder().decode(await bytes.read(length)));
      const halvings = Math.round(Math.log2(description.size[0] / description.preview_size[0]));
      this.#levels[halvings] = await bytes.readLevel(description.preview_size);
      this.description = description;
      this.dispatchEvent(new Event("change"));
      this.#levels[0] = await bytes.readLevel(description.size);
      if (isAhead && halvings > 1) this.level(1);
    } catch (error) {
      this.error = error;
    }
    this.dispatchEvent(new Event("change"));
  }

  cancel() {
    this.#fetching.abort();
  }
}

/** A level at half the size. Each code is the mean of four, so that fine detail cannot alias. */
function halved(source) {
  const columns = source.columns >> 1;
  const rows = source.rows >> 1;
  const from = source.codes;
  const codes = new Uint16Array(columns * rows);
  for (let row = 0; row < rows; row++) {
    let upper = 2 * row * source.columns;
    let lower = upper + source.columns;
    for (let at = row * columns; at < (row + 1) * columns; at++, upper += 2, lower += 2) {
      codes[at] = (from[upper] + from[upper + 1] + from[lower] + from[lower + 1] + 2) >> 2;
    }
  }
  return { columns, rows, codes };
}

/** The film at an address. One that is not held, or that failed, is fetched. */
export function filmAt(url, { isAhead = false } = {}) {
  let film = held.get(url);
  held.delete(url);
  if (!film || film.error) {
    film = new Film();
    film.loaded = film.load(url, isAhead);
  }
  held.set(url, film);
  dropLeastRecent();
  return film;
}

/** Lets go of every film but these. */
export function holdOnly(urls) {
  for (const [url, film] of held) {
    if (urls.includes(url)) continue;
    film.cancel();
    held.delete(url);
  }
}

function dropLeastRecent() {
  let pixels = 0;
  for (const [url, film] of [...held].reverse()) {
    pixels += film.pixelCount;
    if (pixels > MOST_HELD_PIXELS) held.delete(url);
  }
}
