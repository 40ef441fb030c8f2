// Colour scales, from the tokens in base.css.

import { clamp } from "./dom.js";

const SHADES = 128;
const SIGNED = ["negative", "neutral", "positive"];
const AMOUNTS = ["ramp-1", "ramp-2", "ramp-3", "ramp-4"]; // the last would pass for a wall

export const token = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const channels = (hex) => [1, 3, 5].map((k) => parseInt(hex.slice(k, k + 2), 16));

function shade(stops, share) {
  const along = share * (stops.length - 1);
  const k = Math.min(Math.floor(along), stops.length - 2);
  const mixed = stops[k].map((from, c) =>
    Math.round(from + (stops[k + 1][c] - from) * (along - k)),
  );
  const [red, green, blue] = mixed.map((channel) => (channel / 255) ** 2.2);
  const light = 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2;
  return { fill: `rgb(${mixed})`, ink: light ? "#10141b" : "#ffffff" };
}

/** A layer's scale. `of(number)` gives a fill, and an ink that can be read on it. */
export function scaleFor(layer, floor, extent, minimize) {
  const signed = layer === "values" || layer === "q";
  const colours = (signed ? (minimize ? SIGNED.toReversed() : SIGNED) : AMOUNTS).map(token);
  const stops = colours.map(channels);
  const shades = Array.from({ length: SHADES + 1 }, (_, k) => shade(stops, k / SHADES));
  const high = extent || 1;
  const low = signed ? -high : floor < 0.99 * high ? floor : 0;
  const of = (number) => shades[Math.round(clamp((number - low) / (high - low), 0, 1) * SHADES)];
  return { low, high, colours, of };
}
