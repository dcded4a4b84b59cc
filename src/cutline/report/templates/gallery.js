// Searching, filtering and sorting a page's images. Only the cards that are asked for are built.

const STEP = 24;
const items = JSON.parse(document.getElementById("items").textContent);
const [form, gallery, count, more] = ["controls", "gallery", "count", "more"].map((id) => document.getElementById(id));
const captions = (item) => item.sides.flatMap((side) => side.captions);
const names = new Intl.Collator(undefined, { numeric: true });
const ORDERS = {
  low: (a, b) => a.score - b.score,
  high: (a, b) => b.score - a.score,
  far: (a, b) => Math.abs(b.score) - Math.abs(a.score),
  long: (a, b) => captions(b)[0].length - captions(a)[0].length,
  name: (a, b) => names.compare(a.id, b.id),
};
const FIELDS = {
  all: (item) => [item.id, item.file, ...captions(item), ...item.references],
  captions,
  references: (item) => item.references,
  names: (item) => [item.id, item.file],
};
const EDGE = "[\\p{L}\\p{N}]";
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u;
const defaultSplit = form.elements.split.value;
let found = [];
let hasChosenSplit = false;
let totalCount = 0;
let otherSplitCount = 0;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** One pattern for each term. A quoted one matches whole words only. */
function patterns(query) {
  return [...query.matchAll(/["“”]([^"“”]+)["“”]|[^\s"“”]+/g)].map(([term, quoted]) => {
    const text = (quoted ?? term).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    return new RegExp(quoted && !UNSPACED.test(quoted) ? `(?<!${EDGE})${text}(?!${EDGE})` : text, "iu");
  });
}

function card(item) {
  const paired = item.sides.length > 1;
  const score = `${form.dataset.score} ${paired && item.score > 0 ? "+" : ""}${item.score.toFixed(2)}`;
  const sides = item.sides.map((side) =>
    element(
      "div",
      {},
      ...(paired ? [element("small", {}, `${side.name}: CIDEr ${side.score.toFixed(2)}`)] : []),
      ...side.captions.map((text) => element("p", { className: "caption", dir: "auto" }, text)),
    ),
  );
  const note = item.tag === "copied" ? " · a training caption" : "";
  const split = item.split ? ` · ${item.split}` : "";
  const file = item.file === item.id ? [] : [" · ", element("span", { dir: "auto" }, item.file)];
  return element(
    "article",
    { className: "card" },
    ...(item.picture ? [element("img", { src: item.picture, alt: item.id })] : []),
    element("div", { className: "sides" }, ...sides),
    element("small", {}, `${score}${note}${split} · `, element("bdi", {}, item.id), ...file),
    element("ul", {}, ...item.references.map((text) => element("li", { dir: "auto" }, text))),
  );
}

/** Print hides the controls, so this text says which images the page holds. */
function describeSelection() {
  const { query, tag, order } = form.elements;
  const format = (number) => number.toLocaleString("en");
  const filters = [query.value.trim(), tag.value && tag.selectedOptions[0].text].filter(Boolean).join("; ");
  const noun = found.length === 1 ? "image" : "images";
  const scope = filters ? ` (filter: ${filters}; ${format(totalCount)} without it)` : "";
  const sentences = [`Showing ${format(gallery.children.length)} of ${format(found.length)} ${noun}${scope}.`];
  if (found.length) {
    const mean = found.reduce((sum, item) => sum + item.score, 0) / found.length;
    sentences.push(`${order.selectedOptions[0].text}.`, `Mean ${form.dataset.score} of all ${format(found.length)}: ${mean.toFixed(3)}.`);
  }
  if (otherSplitCount) sentences.push(`Matches in other splits: ${format(otherSplitCount)}.`);
  return sentences.join(" ");
}

function showMore() {
  gallery.append(...found.slice(gallery.children.length, gallery.children.length + STEP).map(card));
  more.hidden = gallery.children.length >= found.length;
  count.textContent = describeSelection();
}

function search() {
  const { query, within, split, view, tag, order } = Object.fromEntries(new FormData(form));
  const terms = patterns(query);
  const isInSplit = (item) => !split || item.split === split;
  const isMatch = (item) => terms.every((pattern) => FIELDS[within](item).some((text) => pattern.test(text)));
  const all = items.map((item) => ({ ...item, ...item.views[view] }));
  const matches = all.filter((item) => (!tag || item.tag === tag) && isMatch(item));
  found = matches.filter(isInSplit).sort(ORDERS[order]);
  totalCount = all.filter(isInSplit).length;
  otherSplitCount = terms.length ? matches.length - found.length : 0;
  gallery.replaceChildren();
  showMore();
}

// Until the reader chooses a split, a query searches all splits, and an empty one shows the default split.
form.oninput = ({ target }) => {
  if (target.name === "split") hasChosenSplit = true;
  if (target.name === "query" && !hasChosenSplit) form.elements.split.value = target.value.trim() ? "" : defaultSplit;
  search();
};
form.onsubmit = (event) => event.preventDefault();
more.onclick = showMore;
for (const link of document.querySelectorAll("[data-within]")) {
  link.onclick = () => {
    form.reset();
    hasChosenSplit = false;
    form.elements.query.value = `"${link.textContent}"`;
    form.elements.within.value = link.dataset.within;
    search();
  };
}
search();
