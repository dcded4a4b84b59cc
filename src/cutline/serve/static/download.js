// captions.jsonl, and the warning that says what it leaves out.

import { formatImageCount, formatTruncatedList, showWarning } from "./warnings.js";

const listNames = (rows) => formatTruncatedList(rows.map((row) => row.image.name));

/** Save the captions of `rows`, or of the checked ones. `pendingFileCount` more files are still being added. */
export function downloadCaptions(rows, { checkedOnly, pendingFileCount }) {
  const selected = rows.filter((row) => row.checked || !checkedOnly);
  const included = selected.filter((row) => row.hasCaption);
  if (included.length) saveFile(included.map((row) => ({ image: row.image.name, caption: row.text.trim() })));

  const uncaptioned = selected.filter((row) => !row.hasCaption);
  const uncheckedCount = rows.length - selected.length;
  const omissions = [
    uncheckedCount && `${uncheckedCount} not checked`,
    pendingFileCount && `${pendingFileCount} still being added`,
    uncaptioned.length && `${uncaptioned.length} without a caption (${listNames(uncaptioned)})`,
  ].filter(Boolean);
  const total = formatImageCount(rows.length + pendingFileCount);
  const ambiguous = [...Map.groupBy(included, (row) => row.image.name).values()]
    .filter((group) => group.some((row) => row.image.fingerprint !== group[0].image.fingerprint))
    .map(([row]) => row);
  const truncated = included.filter((row) => row.truncated);
  const warnings = [
    omissions.length && `Downloaded ${included.length} of ${total}. Left out: ${omissions.join(", ")}.`,
    truncated.length && `Truncated at the token limit: ${listNames(truncated)}.`,
    ambiguous.length && `Different images are named ${listNames(ambiguous)}. Add their directories, or edit the file.`,
  ];
  showWarning(warnings.filter(Boolean).join(" "));
}

function saveFile(records) {
  const href = URL.createObjectURL(new Blob(records.map((record) => `${JSON.stringify(record)}\n`)));
  Object.assign(document.createElement("a"), { href, download: "captions.jsonl" }).click();
}
