// Comforts for the office's forms. Each form also works without them.

import { tell } from "../station.js";

const MEGABYTE = 1024 * 1024;

// Files past the limit are refused here, before they have been sent in vain.
for (const input of document.querySelectorAll("input[data-limit-mb]")) {
  input.addEventListener("change", () => {
    const bytes = [...input.files].reduce((sum, file) => sum + file.size, 0);
    const { limitMb, mostFiles, tooMuch } = input.dataset;
    const isTooMuch = bytes >= limitMb * MEGABYTE || input.files.length > Number(mostFiles);
    input.setCustomValidity(isTooMuch ? tooMuch : "");
    tell(isTooMuch ? tooMuch : "", "error");
  });
}

// A second click must not record an event twice. The attribute's text says what is going on.
for (const form of document.querySelectorAll("form[data-once]")) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
    if (form.dataset.once) tell(form.dataset.once, "warning");
  });
  window.addEventListener("pageshow", () => form.removeAttribute("aria-busy"));
}

// Once a choice is changed, the preview beside it no longer shows what the user means to import.
for (const form of document.querySelectorAll("form[data-outdates]")) {
  form.addEventListener("input", () => {
    document.getElementById(form.dataset.outdates)?.setAttribute("disabled", "");
    form.querySelector("button").classList.add("primary");
  });
}
