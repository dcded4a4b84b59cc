// The list of images: its rows, its status line and the controls that act on all of it.

import { formatImageCount, formatTruncatedList, showWarning } from "./warnings.js";
import { downloadCaptions } from "./download.js";
import { chosen, dropped, fingerprint, isSupported } from "./files.js";
import { initializeOptions, renderOptions } from "./options.js";
import { fetchModel, requestCaption } from "./requests.js";
import { Row } from "./row.js";
import * as store from "./store.js";

const FILES_PER_TRANSACTION = 32;
const $ = (selector) => document.querySelector(selector);
const rows = new Map(); // By image id, including the removed images.
const model = await fetchModel();
let pendingFileCount = 0;
let statusFrame, persistenceRequest, clickedRowNode;

const listRows = () => [...rows.values()].filter((row) => !row.removed);
const listRemovedRows = () => [...rows.values()].filter((row) => row.removed);

function renderImages(records, deletedIds) {
  const storedIds = new Set(records.map(({ image }) => image.id));
  for (const id of deletedIds ?? [...rows.keys()].filter((id) => !storedIds.has(id))) {
    rows.get(id)?.dispose();
    rows.delete(id);
  }
  for (const { image, result } of records) {
    if (!rows.has(image.id)) {
      rows.set(image.id, new Row(model, scheduleStatus));
      $("#photos").append(rows.get(image.id).node);
    }
    rows.get(image.id).update(image, result);
  }
  if (rows.size) persistenceRequest ??= requestPersistence();
  scheduleStatus();
}

/** `navigator.storage` exists only on localhost and under HTTPS. */
async function requestPersistence() {
  $("#eviction").hidden = Boolean(await navigator.storage?.persist());
}

function scheduleStatus() {
  cancelAnimationFrame(statusFrame);
  statusFrame = requestAnimationFrame(renderStatus);
}

function renderStatus() {
  const listed = listRows();
  const countRows = (predicate) => listed.filter(predicate).length;
  const counts = {
    "being added": pendingFileCount,
    checked: countRows((row) => row.checked),
    waiting: countRows((row) => row.request),
    truncated: countRows((row) => row.truncated),
    failed: countRows((row) => row.error),
    "without a caption": countRows((row) => !row.hasCaption),
  };
  const parts = Object.entries(counts).flatMap(([label, count]) => (count ? `${count} ${label}` : []));
  $("#status").textContent = [formatImageCount(listed.length), ...parts].join(", ");
  $("#tools").hidden = $("#summary").hidden = !rows.size && !pendingFileCount;
  $("#checked").disabled = !counts.checked;
  $("#retry").hidden = !listed.some((row) => row.needsRetry);
  $("#undo").hidden = listed.length === rows.size;
}

/** Add `selection`, [name, file] pairs or a promise of them, until Clear runs in any tab. Stored captions stay. */
async function addFiles(selection) {
  const [selectedPairs, clearCount] = await Promise.all([selection, store.readClearCount()]);
  showWarning(selectedPairs.length ? "" : "The selection has no images.");
  const pairs = selectedPairs.filter(([name]) => isSupported(name));
  const selectedNames = new Set(selectedPairs.map(([name]) => name));
  const skippedNames = [...selectedNames].filter((name) => !isSupported(name));
  let remainingCount = pairs.length;
  pendingFileCount += remainingCount;
  scheduleStatus();
  try {
    for (let start = 0; start < pairs.length; start += FILES_PER_TRANSACTION) {
      const batch = await Promise.all(pairs.slice(start, start + FILES_PER_TRANSACTION).map(fingerprintPair));
      const readable = batch.filter((item) => item.fingerprint);
      const ids = await store.addImages(readable, selectedNames, clearCount);
      if (ids.length < readable.length) return;
      ids.forEach((id, index) => attachFile(rows.get(id), readable[index].file));
      if (!start) rows.get(ids[0])?.node.scrollIntoView({ block: "nearest" });
      skippedNames.push(...batch.filter((item) => !item.fingerprint).map((item) => item.name));
      remainingCount -= batch.length;
      pendingFileCount -= batch.length;
    }
  } finally {
    pendingFileCount -= remainingCount;
    scheduleStatus();
  }
  if (skippedNames.length) {
    const count = formatImageCount(skippedNames.length);
    showWarning(`Skipped ${count}, unreadable or in an unsupported format: ${formatTruncatedList(skippedNames)}.`);
  }
}

/** `fingerprint` is null if the file cannot be read. */
async function fingerprintPair([name, file]) {
  return { name, file, fingerprint: await fingerprint(file).catch(() => null) };
}

function attachFile(row, file) {
  if (!row) return; // Clear ran after the image was stored.
  row.file = file;
  if (!row.result.answer && !row.request) requestCaption(row);
}

function retryAll() {
  const { available = [], missing = [] } = Object.groupBy(
    listRows().filter((row) => row.needsRetry),
    (row) => (row.source ? "available" : "missing"),
  );
  for (const row of available) requestCaption(row);
  const names = formatTruncatedList(missing.map((row) => row.image.name));
  const advice = `Add ${formatImageCount(missing.length)} again, since this tab has no file to send: ${names}.`;
  showWarning(missing.length ? advice : "");
}

/** After Remove, the next row moves under the pointer, where it would receive the second click of a double click. */
function ignoreStrayClick(event) {
  const rowNode = event.target.closest("article");
  if (event.detail === 1) clickedRowNode = rowNode;
  if (event.detail > 1 && rowNode !== clickedRowNode) {
    event.preventDefault();
    event.stopPropagation();
  }
}

initializeOptions(model, () => {
  for (const row of listRows()) if (!row.image.correction && row.source) requestCaption(row);
});
const blockedMessage = "Close or reload this page's other tabs, so that the stored corrections can be upgraded.";
const onBlocked = () => showWarning(blockedMessage);
await store.openStore({ onImages: renderImages, onOptions: renderOptions, onBlocked });
if ($("#problem").textContent === blockedMessage) showWarning("");

$("#checked").onclick = () => downloadCaptions(listRows(), { checkedOnly: true, pendingFileCount });
$("#all").onclick = () => downloadCaptions(listRows(), { checkedOnly: false, pendingFileCount });
$("#retry").onclick = retryAll;
$("#undo").onclick = async () => {
  const [row] = listRemovedRows().sort((a, b) => b.image.removedAt - a.image.removedAt);
  if (!row) return;
  await store.setRemoved(row.image.id, false);
  row.node.scrollIntoView({ block: "nearest" });
};
$("#clear").onclick = () => {
  if (!confirm("Delete every image and correction, in all tabs? This cannot be undone.")) return;
  showWarning("");
  store.clearImages();
};
$("#sort").onclick = () => {
  const rank = (row) => 2 * row.checked + (row.result.answer?.confidence ?? 0);
  for (const row of [...rows.values()].sort((a, b) => rank(a) - rank(b))) $("#photos").append(row.node);
};
document.addEventListener("click", ignoreStrayClick, { capture: true });

for (const input of document.querySelectorAll("[type=file]")) {
  input.onchange = () => {
    addFiles(chosen(input.files));
    input.value = "";
  };
  if (input.files.length) input.onchange(); // Chosen while the page was loading.
}
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  addFiles(dropped(event.dataTransfer));
});
document.addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Text that is copied from a spreadsheet comes with a picture of itself.
  if (!files.length || (types.includes("text/plain") && event.target.matches("textarea, input"))) return;
  event.preventDefault();
  addFiles(chosen(files));
});
