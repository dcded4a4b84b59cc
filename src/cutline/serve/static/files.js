// From what a person drops or chooses to [name, file] pairs.

const PHOTO = /\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|avif|hei[cf]|jxl)$/i;
const CLUTTER = /\/(\.|__MACOSX\/|@eaDir\/)/;

/** Within a directory the suffix decides. A file that was selected by itself is uploaded whatever its name. */
export const isSupported = (name) => !name.includes("/") || PHOTO.test(name);

/** Keeps the images in unsupported formats too, such as SVG, so that the page can name them. */
const wanted = (pairs) =>
  pairs
    .filter(([name, file]) => (isSupported(name) || file.type.startsWith("image/")) && !CLUTTER.test(name))
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));

export const chosen = (files) => wanted([...files].map((file) => [file.webkitRelativePath || file.name, file]));

export async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? wanted((await Promise.all(entries.map(within))).flat()) : chosen(transfer.files);
}

async function within(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const reader = entry.createReader();
  const found = [];
  for (let part; (part = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    found.push(await Promise.all(part.map(within)));
  }
  return found.flat(2);
}

/** Whether `path` is `suffix` with one or more leading directories. */
export const isPathSuffix = (suffix, path) => path.endsWith(`/${suffix}`);

/** Tells two photos of one name apart, by their size and FNV-1a of their middle. */
export async function fingerprint(file) {
  const start = Math.max(0, (file.size >>> 1) - 32768);
  const bytes = new Uint8Array(await file.slice(start, start + 65536).arrayBuffer());
  return `${file.size}-${bytes.reduce((hash, byte) => Math.imul(hash ^ byte, 16777619), 2166136261) >>> 0}`;
}
