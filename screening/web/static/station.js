// What every page's script shares: requests to the station, and messages to the user.

const csrfToken = document.querySelector("meta[name=csrf-token]").content;

/** A request that failed. Its message is for the user. Its status is 0 if nothing answered. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Calls `fetch` with the CSRF token, and throws a RequestError unless the request succeeds.
 * A `background` request, such as a poll, does not keep the session from going idle.
 */
export async function request(url, { background = false, headers = {}, ...options } = {}) {
  const ownHeaders = { "X-CSRF-Token": csrfToken };
  if (background) ownHeaders["X-Background"] = "1";
  const unreachable = document.body.dataset.unreachable;
  let response;
  try {
    response = await fetch(url, { ...options, headers: { ...headers, ...ownHeaders } });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new RequestError(unreachable, 0);
  }
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new RequestError(reply.error ?? unreachable, response.status);
}

/** Shows a sentence under the menu, in place of any other. With no text, it clears them. */
export function tell(text, tone = "done") {
  const messages = document.getElementById("messages");
  messages.replaceChildren();
  if (!text) return;
  const message = document.createElement("p");
  message.className = `message ${tone}`;
  message.role = tone === "error" ? "alert" : "status";
  message.textContent = text;
  messages.append(message);
}

// A form or a button with `data-confirm` asks its question first.
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
