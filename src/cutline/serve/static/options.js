// The options form: its defaults, its stored values and the request fields that it stands for.

import { saveOption } from "./store.js";

const DEBOUNCE_MILLISECONDS = 300;
const form = document.querySelector("#settings");
const inputs = form.elements;

const renderCount = () => (document.querySelector("#count-value").textContent = inputs.count.value);

/** Set the defaults from `model`, the response of GET /model. `onChange` is called after a change in this tab. */
export function initializeOptions(model, onChange) {
  inputs.prompt.parentNode.hidden = model.prompt === null;
  inputs.prompt.placeholder = model.prompt ?? "";
  inputs.search.value = model.beam_size > 1 ? "Beam" : "Greedy";
  inputs.count.max = Math.min(32, Math.max(10, model.beam_size));
  inputs.count.value = model.beam_size;
  let timer;
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    renderCount();
    saveOption(target.name, target.value);
  };
  form.onchange = () => {
    clearTimeout(timer);
    timer = setTimeout(onChange, DEBOUNCE_MILLISECONDS);
  };
}

export function renderOptions(options) {
  for (const { name, value } of options) if (inputs[name].value !== value) inputs[name].value = value;
  renderCount();
  if (options.length) document.querySelector("#options").open = true; // Stored options must not apply unseen.
}

/** The form fields of POST /caption. */
export function getRequestFields() {
  const count = inputs.search.value === "Greedy" ? 1 : inputs.count.value;
  const sample = inputs.search.value === "Sampling";
  const fields = { beam_size: count, candidates: count, sample };
  if (sample) Object.assign(fields, { temperature: 0.8, seed: Math.floor(Math.random() * 2 ** 32) });
  for (const input of [inputs.prompt, inputs.min_words, inputs.max_words]) {
    // The stored prompt is hidden if the server now runs a model that takes none.
    if (input.value.trim() && !input.parentNode.hidden) fields[input.name] = input.value.trim();
  }
  return fields;
}

/** Replace the API's field names in `message` with the labels that the form shows. */
export const replaceFieldNames = (message) =>
  message.replace(/\b(min|max)_words\b(?!\.\w)/g, (name) => `“${inputs[name].parentNode.textContent.trim()}”`);
