// A command's CPU and memory over time.

import { h } from "./dom.js";
import { duration, size } from "./words.js";

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/**
 * @param {string} name
 * @param {[number, number][]} points Times and values.
 * @param {number} least The scale reaches at least this.
 * @param {(value: number) => string} format
 */
function chart(name, points, least, format) {
  const peak = Math.max(...points.map(([, value]) => value));
  const [[, first] = [0, 0], [end, last] = [1, 0]] = [points[0], points.at(-1)];
  const line = [[0, first], ...points].map(
    ([time = 0, value = 0]) => `${(100 * time) / end},${39 - (36 * value) / Math.max(peak, least)}`,
  );
  const label = `${format(last)} at ${duration(end)}, peak ${format(peak)}`;
  const picture = svg("svg", {
    viewBox: "0 0 100 40",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${name}: ${label}`,
  });
  picture.append(
    svg("polygon", { points: `0,40 ${line.join(" ")} 100,40` }),
    svg("polyline", { points: line.join(" ") }),
  );
  return h("figure", "", h("figcaption", "", h("b", "", name), label), picture);
}

/** @param {Sample[]} samples */
export function plot(samples) {
  if (samples.length < 2) return [];
  /** @type {[number, number][]} */
  const load = samples.map(({ elapsed_ms, cpu_ms }, index) => {
    const before = samples[index - 1] ?? { elapsed_ms: 0, cpu_ms: 0 };
    return [
      elapsed_ms,
      (100 * Math.max(0, cpu_ms - before.cpu_ms)) / Math.max(1, elapsed_ms - before.elapsed_ms),
    ];
  });
  return [
    chart("CPU", load, 100, (value) => `${Math.round(value)}%`),
    chart(
      "Memory",
      samples.map((it) => [it.elapsed_ms, it.memory_bytes]),
      16 << 20,
      size,
    ),
  ];
}
