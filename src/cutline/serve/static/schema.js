// The database's object stores, and the migration from version 1.
//
// images:  {id, name, fingerprint, correction: {text, checked} | null, removedAt?}. The id gives the display order.
// results: {id, answer?, preview?, error?}. Separate from images, so that a keystroke does not rewrite the preview.
// options: {name, value}, for each field of the options form that the user has changed.
// state:   "clearCount", the number of times that Clear has run.
//
// Version 1 has one object store, photos: {id: "FINGERPRINT/NAME", name, place, answer?, preview?}, and keeps each
// correction in localStorage under "cutline:ID".

import { isPathSuffix } from "./files.js";
import { awaitRequest } from "./transactions.js";

const VERSION = 2;
const CORRECTION_PREFIX = "cutline:";

export const isSameCorrection = (a, b) => a?.text === b?.text && a?.checked === b?.checked;

/** `onBlocked` is called if another tab has an earlier version open. The upgrade continues when that tab closes. */
export async function openDatabase(onBlocked) {
  const request = indexedDB.open("cutline", VERSION);
  request.onblocked = onBlocked;
  request.onupgradeneeded = () =>
    upgradeDatabase(request.result, request.transaction).catch((error) => {
      request.transaction?.abort(); // A partial migration must not commit.
      throw error;
    });
  const database = await awaitRequest(request);
  for (const key of listCorrectionKeys()) localStorage.removeItem(key);
  return database;
}

async function upgradeDatabase(database, transaction) {
  const images = database.createObjectStore("images", { keyPath: "id", autoIncrement: true });
  images.createIndex("fingerprint", "fingerprint");
  const results = database.createObjectStore("results", { keyPath: "id" });
  database.createObjectStore("options", { keyPath: "name" });
  database.createObjectStore("state");

  const hasVersion1 = database.objectStoreNames.contains("photos");
  const photos = hasVersion1 ? await awaitRequest(transaction.objectStore("photos").getAll()) : [];
  for (const [index, { answer, preview, ...image }] of mergeDuplicates(joinCorrections(photos)).entries()) {
    images.put({ ...image, id: index + 1 });
    if (answer) results.put({ id: index + 1, answer, preview });
  }
  if (hasVersion1) database.deleteObjectStore("photos");
}

const listCorrectionKeys = () => Object.keys(localStorage).filter((key) => key.startsWith(CORRECTION_PREFIX));

/** Version 1's records in display order, each with its correction. A correction without a record gets one. */
function joinCorrections(photos) {
  const photosById = new Map(photos.sort((a, b) => a.place - b.place).map((photo) => [photo.id, photo]));
  const correctedIds = listCorrectionKeys().map((key) => key.slice(CORRECTION_PREFIX.length));
  return [...new Set([...photosById.keys(), ...correctedIds])].map((id) => ({
    fingerprint: id.slice(0, id.indexOf("/")),
    name: id.slice(id.indexOf("/") + 1),
    correction: JSON.parse(localStorage.getItem(CORRECTION_PREFIX + id)),
    answer: photosById.get(id)?.answer,
    preview: photosById.get(id)?.preview,
  }));
}

/** Merge the records of one file into that with the longest path. Conflicting corrections stay, under that path. */
function mergeDuplicates(records) {
  const merged = new Set();
  for (const group of Map.groupBy(records, (record) => record.fingerprint).values()) {
    group.sort((a, b) => b.name.length - a.name.length);
    for (const record of group) {
      const target = group.find((other) => isPathSuffix(record.name, other.name));
      if (!target) continue;
      record.name = target.name;
      if (record.correction && target.correction && !isSameCorrection(record.correction, target.correction)) continue;
      for (const field of ["correction", "answer", "preview"]) target[field] ??= record[field];
      merged.add(record);
    }
  }
  return records.filter((record) => !merged.has(record));
}
