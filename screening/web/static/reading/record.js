// The reading form: its keys, its draft, and the summary that the server makes of it.

import { request, tell } from "../station.js";

const TYPING_PAUSE_MS = 300;
const FORGET_TYPED_MS = 3000;
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const CONTROLS = "input:not([tabindex='-1']), select";

export class Record {
  #form;
  #draftUrl;
  #say;
  #typed = "";
  #typedAt = 0;
  #isUnsaved = false;
  #saving = null;
  #pause = 0;

  constructor(form, draftUrl, say) {
    this.#form = form;
    this.#draftUrl = draftUrl;
    this.#say = say;
    for (const group of form.querySelectorAll(".boxes")) makeTabStop(group.querySelector("input"));
    this.#showSpreads();
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("keydown", (event) => this.#press(event));
    form.addEventListener("input", ({ target }) => this.#changed(target));
    form.addEventListener("focusin", ({ target }) => this.#entered(target));
  }

  get data() {
    return new FormData(this.#form);
  }

  get isSaved() {
    return !this.#isUnsaved && !this.#saving;
  }

  /** Sends what has not been sent yet. One request runs at a time, so that none overtakes. */
  save() {
    clearTimeout(this.#pause);
    this.#saving ??= this.#send().finally(() => (this.#saving = null));
    return this.#saving;
  }

  /** Puts the focus on a section's first field, and says whether there is such a section. */
  goToSection(number) {
    const section = [...this.#form.querySelectorAll("[data-section]")][number - 1];
    if (section) reveal(section.querySelector(CONTROLS));
    return Boolean(section);
  }

  /** Puts the focus on the field for a part of the reading. */
  goToPart(part) {
    reveal(this.#form.querySelector(`[name="${part === "zones" ? "ru" : part}"]`));
  }

  async #send() {
    try {
      while (this.#isUnsaved) {
        this.#isUnsaved = false;
        const options = { method: "POST", body: this.data };
        const summary = await (await request(this.#draftUrl, options)).json();
        for (const element of this.#form.querySelectorAll("[data-part]")) {
          element.textContent = summary[element.dataset.part];
        }
      }
    } catch (error) {
      this.#isUnsaved = true;
      tell(`${this.#say("not_saved")} ${error.message}`, "error");
    }
  }

  #changed(control) {
    this.#showSpreads();
    this.#isUnsaved = true;
    clearTimeout(this.#pause);
    if (control.type === "text") this.#pause = setTimeout(() => this.save(), TYPING_PAUSE_MS);
    else this.save();
  }

  /** A zone's share can be given only beside its profusion. */
  #showSpreads() {
    for (const zone of this.#form.querySelectorAll(".zone")) {
      zone.querySelector("input").disabled = !zone.querySelector("select").value;
    }
  }

  #entered(control) {
    if (control.closest(".boxes")) makeTabStop(control);
    else this.#typed = "";
    this.#form.querySelector("#meaning").textContent = control.closest(".box")?.title ?? "";
  }

  #press(event) {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const group = target.closest(".boxes");
    const isCharacter = key.length === 1 && key !== " ";
    const isAfresh = event.timeStamp - this.#typedAt > FORGET_TYPED_MS;
    if (isAfresh || (!isCharacter && key !== "Shift")) this.#typed = "";
    this.#typedAt = event.timeStamp;
    if (target.matches("select") && isCharacter) {
      this.#choose(target, key);
    } else if (target.matches("select") && ["Delete", "Backspace"].includes(key)) {
      target.value = "";
      this.#changed(target);
    } else if (group && isCharacter) {
      this.#tick([...group.elements], key);
    } else if (group && key in STEPS) {
      const boxes = [...group.elements];
      boxes.at((boxes.indexOf(target) + STEPS[key]) % boxes.length).focus();
    } else {
      return;
    }
    event.preventDefault();
  }

  /** The first candidate whose keys begin with what has been typed, or else with this key. */
  #match(candidates, keysOf, key) {
    for (const typed of [this.#typed + key.toLowerCase(), key.toLowerCase()]) {
      const found = candidates.find((candidate) => keysOf(candidate).startsWith(typed));
      if (!found) continue;
      this.#typed = typed;
      return found;
    }
    this.#typed = "";
    return null;
  }

  #choose(select, key) {
    if (key === "/") return;
    const option = this.#match([...select.options], (each) => each.dataset.keys ?? "", key);
    if (!option) return;
    option.selected = true;
    this.#changed(select);
  }

  #tick(boxes, key) {
    const box = this.#match(boxes, (each) => each.value.toLowerCase(), key);
    box?.focus();
    if (box?.value.toLowerCase() !== this.#typed) return;
    this.#typed = "";
    box.click();
  }
}

/** A group of boxes is one stop for the Tab key. The arrows move within it. */
function makeTabStop(box) {
  for (const other of box.closest(".boxes").elements) other.tabIndex = other === box ? 0 : -1;
}

function reveal(control) {
  control.closest("details")?.setAttribute("open", "");
  control.focus({ preventScroll: true });
  control.closest("section").scrollIntoView({ block: "nearest" });
  control.scrollIntoView({ block: "nearest" });
}
