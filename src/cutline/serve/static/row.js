// One image and its caption.

import { requestCaption } from "./requests.js";
import * as store from "./store.js";

const NO_FILE_MESSAGE = "No caption yet. Unless another tab is captioning this image, add it again.";
const element = (tag, textContent, more) => Object.assign(document.createElement(tag), { textContent }, more);

export class Row {
  image = null; // `image` and `result` mirror the store's records.
  result = {};
  file = null; // Set only in the tab that added the file, until a reload.
  request = null; // This tab's queued or running request.

  /** `model` is the response of GET /model. */
  constructor(model, onRender) {
    Object.assign(this, { model, onRender });
    this.node = document.querySelector("#row").content.firstElementChild.cloneNode(true);
    this.find("textarea").oninput = ({ target }) => this.correct(target.value, true);
    this.find("[type=checkbox]").onchange = ({ target }) => this.correct(this.text, target.checked);
    this.find("details").ontoggle = () => this.showDetails();
    this.find(".again").onclick = () => {
      if (this.edited && !confirm("Replace your correction with a new caption?")) return;
      requestCaption(this, this.image.correction);
    };
    this.find(".remove").onclick = () => store.setRemoved(this.image.id, true);
  }

  find = (selector) => this.node.querySelector(selector);

  get generatedText() {
    return this.result.answer?.caption ?? "";
  }

  get text() {
    return this.image.correction?.text ?? this.generatedText;
  }

  get hasCaption() {
    return this.text.trim() !== "";
  }

  get checked() {
    return this.image.correction?.checked ?? false;
  }

  get edited() {
    return this.text !== this.generatedText;
  }

  /** Whether the text is a caption that reached the token limit, and that the user has neither edited nor checked. */
  get truncated() {
    return Boolean(this.result.answer?.truncated) && !this.image.correction;
  }

  get removed() {
    return Boolean(this.image.removedAt);
  }

  get error() {
    return this.request ? "" : (this.result.error ?? "");
  }

  get needsRetry() {
    return !this.request && Boolean(this.error || (!this.result.answer && !this.hasCaption));
  }

  /** The data to upload: the file, or else its preview. */
  get source() {
    return this.file ?? this.result.preview;
  }

  update(image, result) {
    Object.assign(this, { image, result });
    if (this.removed) this.request = null;
    this.render();
  }

  dispose() {
    this.request = null;
    this.node.remove();
    URL.revokeObjectURL(this.find("img").src);
  }

  correct(text, checked) {
    const correction = checked || text !== this.generatedText ? { text, checked } : null;
    this.update({ ...this.image, correction }, this.result);
    store.saveCorrectedImage(this.image);
  }

  render() {
    const { answer, preview } = this.result;
    this.node.hidden = this.removed;
    this.find(".name").textContent = this.image.name;
    if (this.find("textarea").value !== this.text) this.find("textarea").value = this.text;
    this.find("[type=checkbox]").checked = this.checked;
    if (preview && !this.find("img").src) this.find("img").src = URL.createObjectURL(preview);
    const state = answer ? `confidence ${answer.confidence.toFixed(2)}` : "";
    this.find(".state").textContent = this.request ? "captioning…" : state;
    this.find(".error").textContent = this.getProblem();
    this.find(".again").disabled = !this.source;
    this.find("details").hidden = !answer;
    this.showDetails();
    this.onRender();
  }

  getProblem() {
    if (this.error) return `Captioning failed: ${this.error}`;
    if (this.truncated) return "Truncated: the caption reached the model's token limit.";
    return this.needsRetry && !this.source ? NO_FILE_MESSAGE : "";
  }

  showDetails() {
    this.find("canvas").hidden = true;
    if (!this.find("details").open || !this.result.answer) return;
    const { words = [], attention, pooled, caption, candidates = [] } = this.result.answer;
    const texts = new Set([caption, ...candidates.map((candidate) => candidate.caption)]);
    texts.delete(this.text);
    const fill = (selector, hint, buttons) =>
      this.find(selector).replaceChildren(...(buttons.length ? [element("small", hint), ...buttons] : []));
    fill(
      ".words",
      `Click a word to see where the model looked (by ${this.model.maps_from})`,
      words.map((word, index) =>
        element("button", word, {
          title: pooled ? `${Math.round(100 * pooled[index])}% on the pooled vector, which the map leaves out` : "",
          onclick: (event) => this.look(event.target, attention[index]),
        }),
      ),
    );
    fill(
      ".others",
      "Click a caption to use it",
      [...texts].map((text) => element("button", text, { onclick: () => this.choose(text) })),
    );
  }

  choose(text) {
    const { caption, candidates = [] } = this.result.answer;
    const own = this.text && ![{ caption }, ...candidates].some((candidate) => candidate.caption === this.text);
    if (!own || confirm("Replace your correction with this caption?")) this.correct(text, true);
  }

  /** A pixel for each cell of the grid, which the browser stretches over the photo. */
  look(button, grid) {
    const canvas = this.find("canvas");
    canvas.hidden = button.ariaPressed === "true";
    for (const other of button.parentNode.querySelectorAll("button")) {
      other.ariaPressed = other === button && !canvas.hidden;
    }
    const weights = grid.flat();
    const most = Math.max(...weights);
    const pixels = weights.map((weight) => weight / most).flatMap((s) => [255 * s, 190 * s, 40 * s, 166 - 51 * s]);
    canvas.width = canvas.height = grid.length;
    canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), grid.length), 0, 0);
  }
}
