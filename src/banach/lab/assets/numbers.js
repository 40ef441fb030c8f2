// Numbers as text.

const formats = new Map();

function format(value, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) {
    formats.set(key, new Intl.NumberFormat("en", { signDisplay: "negative", ...options }));
  }
  return formats.get(key).format(value).replaceAll("-", "−").replace("E", "e");
}

export const whole = (value) => format(value, {});

export const compact = (value) =>
  format(value, { notation: "compact", maximumSignificantDigits: 3 });

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Cut in the middle, since labels often differ at their ends. */
export function shortened(label, most) {
  const [letters, tail] = [[...label], Math.floor((most - 1) / 3)];
  if (letters.length <= most) return label;
  return [...letters.slice(0, most - 1 - tail), "…", ...letters.slice(-tail)].join("");
}

/** A label that is a bare number, with the noun that tells it from an amount. */
export const spelt = (noun, label) => (/^-?[\d.]+$/.test(label) ? `${noun} ${label}` : label);

export const fixed = (value, decimals) =>
  format(value, { minimumFractionDigits: decimals, maximumFractionDigits: decimals });

/** To some significant digits: by default, enough to follow a sum. */
export function precise(value, digits = Math.abs(value) < 1 ? 3 : 4) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e9)) {
    return format(value, { notation: "scientific", maximumSignificantDigits: Math.min(digits, 3) });
  }
  return size >= 1000 ? fixed(value, 0) : format(value, { maximumSignificantDigits: digits });
}

/** A way to write the numbers of one sum with the same decimals, to suit the largest of these. */
export function alike(...values) {
  const size = Math.max(...values.map(Math.abs)) || 0.1;
  const decimals = Math.max((size < 1 ? 2 : 3) - Math.floor(Math.log10(size)), 0);
  return (value) => {
    if (value === 0) return "0";
    return decimals > 6 || Math.abs(value) >= 1e9 ? precise(value) : fixed(value, decimals);
  };
}

/** Short enough for a cell, and alike for all numbers up to `extent`. */
export function brief(value, extent) {
  if (extent >= 1e15 || (extent && extent < 0.01)) return precise(value, 2);
  if (extent >= 1e4) return compact(value);
  return fixed(value, extent < 0.1 ? 3 : extent < 10 ? 2 : extent < 100 ? 1 : 0);
}
