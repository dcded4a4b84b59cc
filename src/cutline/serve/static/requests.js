// This tab's requests to the service, and their queue.

import { getRequestFields, replaceFieldNames } from "./options.js";
import { saveResult } from "./store.js";
import { showError } from "./warnings.js";

const MAX_WORKERS = 6; // A browser's limit of connections to one host.
const queue = new Set();
let workerCount = 0;

// A URL that holds a password cannot be the base of a fetch.
const resolveUrl = (path) => new URL(path, location.origin + location.pathname);

export const fetchModel = async () => (await fetch(resolveUrl("model"))).json();

/** Queue `row`, superseding its earlier request. The new caption replaces `replacedCorrection` when it arrives. */
export function requestCaption(row, replacedCorrection = null) {
  row.request = { replacedCorrection };
  row.render();
  queue.add(row);
  if (workerCount < MAX_WORKERS) runWorker();
}

async function runWorker() {
  workerCount++;
  for (const row of queue) {
    queue.delete(row);
    const { request } = row;
    const isCurrent = () => request !== null && row.request === request;
    try {
      const result = await fetchResult(row, isCurrent);
      if (isCurrent()) await saveResult(row.image.id, result, request.replacedCorrection);
    } catch (error) {
      showError(error);
    }
    if (isCurrent()) {
      row.request = null;
      row.render();
    }
  }
  workerCount--;
}

/** The fields to store for `row`: {answer, preview, error}. Retries after a 503 for as long as `isCurrent()` holds. */
async function fetchResult(row, isCurrent) {
  while (isCurrent()) {
    const response = await fetch(resolveUrl("caption"), { method: "POST", body: buildForm(row) }).catch(() => null);
    if (!response) {
      return { error: "the image could not be sent. Is `cutline serve` still running, and the file still there?" };
    }
    if (response.status !== 503) return parseResponse(response);
    const delaySeconds = Number(response.headers.get("Retry-After")) || 5;
    await new Promise((resolve) => setTimeout(resolve, 1000 * delaySeconds));
  }
}

function buildForm(row) {
  const form = new FormData();
  form.append("image", row.source, row.image.name);
  const fields = { ...getRequestFields(), attention: true, preview: !row.result.preview };
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return form;
}

async function parseResponse(response) {
  const { detail, preview, ...answer } = await response.json().catch(() => ({}));
  if (!answer.caption) {
    return { error: replaceFieldNames(detail ?? `the server answered with status ${response.status} and no caption.`) };
  }
  if (!preview) return { answer, error: "" };
  const previewBytes = Uint8Array.from(atob(preview), (character) => character.charCodeAt(0));
  return { answer, error: "", preview: new Blob([previewBytes], { type: "image/jpeg" }) };
}
