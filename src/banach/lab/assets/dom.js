// Elements are built, never parsed from strings, so a label cannot become markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const byId = (id) => document.getElementById(id);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Set a slider, with the words that are read out for it and any that stand beside it. */
export function showSlider(input, value, words) {
  input.value = value;
  input.ariaValueText = words;
  input.style.setProperty(
    "--filled",
    `${(100 * (input.value - input.min)) / (input.max - input.min)}%`,
  );
  input.parentElement.querySelector(".reading")?.replaceChildren(words);
}

/** Set a number field, unless someone is typing in it. */
export function showField(input, value) {
  if (input !== document.activeElement) input.value = value;
}

/** Call back with a number field's entry, made whole and brought within its limits. */
export function onWhole(input, current, accept) {
  input.addEventListener("change", () => {
    const typed = Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : current();
    input.value = clamp(Math.round(typed), input.min, input.max);
    accept(input.valueAsNumber);
  });
}
