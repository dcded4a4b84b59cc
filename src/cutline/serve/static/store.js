// The one store that all tabs share. Every change is a transaction, after which each tab reads the changed records.

import { isPathSuffix } from "./files.js";
import { isSameCorrection, openDatabase } from "./schema.js";
import { awaitRequest, runTransaction } from "./transactions.js";

const channel = new BroadcastChannel("cutline");
const activeReads = new Set(); // For each read in progress, a Map by id of the images that this tab has written since.
let database, listeners;
let pendingWriteCount = 0;

/**
 * `onImages(records, deletedIds)` gets each changed {image, result}, or all of them with `deletedIds` null.
 * `onOptions(options)` gets the stored options. Both are first called before this returns.
 */
export async function openStore({ onImages, onOptions, onBlocked }) {
  database = await openDatabase(onBlocked);
  listeners = { onImages, onOptions };
  channel.onmessage = ({ data }) => (data.options ? loadOptions() : loadImages(data.imageIds));
  addEventListener("pageshow", (event) => event.persisted && loadAll()); // A cached page receives no messages.
  addEventListener("beforeunload", (event) => pendingWriteCount && event.preventDefault());
  await loadAll();
}

const loadAll = () => Promise.all([loadOptions(), loadImages(null)]);

async function loadOptions() {
  listeners.onOptions(await runTransaction(database, "readonly", ({ options }) => awaitRequest(options.getAll())));
}

/** Pass the records of `ids`, or all records if it is null, to `onImages`. */
async function loadImages(ids) {
  const readRecords = async (objectStore) => {
    const requests = ids ? ids.map((id) => objectStore.get(id)) : [objectStore.getAll()];
    const records = (await Promise.all(requests.map(awaitRequest))).flat().filter(Boolean);
    return new Map(records.map((record) => [record.id, record]));
  };
  const newerImages = new Map();
  activeReads.add(newerImages);
  const [images, results] = await runTransaction(database, "readonly", (objectStores) =>
    Promise.all([objectStores.images, objectStores.results].map(readRecords)),
  ).finally(() => activeReads.delete(newerImages));
  // A keystroke during the read is newer than the record that was read.
  for (const [id, image] of newerImages) if (!ids || ids.includes(id)) images.set(id, image);
  const records = [...images.values()].map((image) => ({ image, result: results.get(image.id) ?? {} }));
  listeners.onImages(records, ids && ids.filter((id) => !images.has(id)));
}

/** Run `operation`, which returns the ids that it changed (null for all), and show the change in every tab. */
async function changeImages(operation) {
  const imageIds = await runTransaction(database, "readwrite", operation);
  channel.postMessage({ imageIds });
  await loadImages(imageIds);
  return imageIds;
}

/** Write user input without a preceding read, so that it can commit while the page unloads. */
async function putImmediately(storeName, record, message) {
  pendingWriteCount++;
  await runTransaction(database, "readwrite", (objectStores, transaction) => {
    objectStores[storeName].put(record);
    transaction.commit();
  }).finally(() => pendingWriteCount--);
  channel.postMessage(message);
}

export const saveOption = (name, value) => putImmediately("options", { name, value }, { options: true });

/** Write the whole record with its correction, which restores an image that another tab has just removed. */
export function saveCorrectedImage(image) {
  for (const newerImages of activeReads) newerImages.set(image.id, image);
  return putImmediately("images", image, { imageIds: [image.id] });
}

const getClearCount = async (state) => (await awaitRequest(state.get("clearCount"))) ?? 0;
export const readClearCount = () => runTransaction(database, "readonly", ({ state }) => getClearCount(state));

/**
 * Add `files`, each {name, fingerprint}, and return their ids; or none if Clear has run since `clearCount` was read.
 * A stored image is the same file if the fingerprints are equal and one path ends with the other. It keeps the longer
 * path. `selectedNames` holds every path of the selection that `files` is part of.
 */
export const addImages = (files, selectedNames, clearCount) =>
  changeImages(async ({ images, state }) => {
    if ((await getClearCount(state)) !== clearCount) return [];
    const ids = [];
    for (const { name, fingerprint } of files) {
      const duplicates = await awaitRequest(images.index("fingerprint").getAll(fingerprint));
      const stored =
        duplicates.find((image) => image.name === name) ??
        duplicates.find((image) => isSameFile(image.name, name, selectedNames));
      const { removedAt, ...image } = stored ?? { name, fingerprint, correction: null };
      if (name.length > image.name.length) image.name = name;
      ids.push(await awaitRequest(images.put(image)));
    }
    return ids;
  });

function isSameFile(storedName, name, selectedNames) {
  // One directory can hold both a/1.png and a/a/1.png.
  const isInSameDirectory = selectedNames.has(storedName) && storedName.split("/")[0] === name.split("/")[0];
  return !isInSameDirectory && (isPathSuffix(storedName, name) || isPathSuffix(name, storedName));
}

/** Store `result`. A new answer deletes the image's correction only if that still equals `replacedCorrection`. */
export const saveResult = (id, result, replacedCorrection) =>
  changeImages(async ({ images, results }) => {
    const [image, previous] = await Promise.all([images.get(id), results.get(id)].map(awaitRequest));
    if (!image) return [];
    results.put({ ...previous, ...result, id });
    const isCheckedWithoutText = !previous?.answer && !image.correction?.text;
    if (result.answer && (isCheckedWithoutText || isSameCorrection(image.correction, replacedCorrection))) {
      images.put({ ...image, correction: null });
    }
    return [id];
  });

/** A removed image stays in the store, with its correction, until Clear. */
export const setRemoved = (id, isRemoved) =>
  changeImages(async ({ images }) => {
    const image = await awaitRequest(images.get(id));
    if (image) images.put({ ...image, removedAt: isRemoved ? Date.now() : undefined });
    return [id];
  });

export const clearImages = () =>
  changeImages(async ({ images, results, state }) => {
    images.clear();
    results.clear();
    state.put((await getClearCount(state)) + 1, "clearCount");
    return null;
  });
