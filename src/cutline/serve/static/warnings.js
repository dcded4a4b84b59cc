// The warning in the page's footer, which stays in view.

const warning = document.querySelector("#warning");

/** An empty `message` hides the warning. */
export function showWarning(message) {
  warning.querySelector("#problem").textContent = message;
}

export function showError(error) {
  const quotaMessage = "The browser's storage is full, so the last change is not saved. Download your corrections now.";
  showWarning(error.name === "QuotaExceededError" ? quotaMessage : `The page failed: ${error.message ?? error}`);
}

export const formatImageCount = (count) => `${count} ${count === 1 ? "image" : "images"}`;

export function formatTruncatedList(names, limit = 3) {
  const omittedCount = names.length - limit;
  return names.slice(0, limit).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}

warning.querySelector("button").onclick = () => showWarning("");
addEventListener("error", (event) => showError(event.error ?? event));
addEventListener("unhandledrejection", (event) => showError(event.reason));
