// Shows a command's HTML or SVG in a frame that has no scripts, no origin and no network.

import { h } from "./dom.js";

const POLICY =
  "default-src 'none'; style-src 'unsafe-inline' data:; img-src data:; font-src data:; media-src data:";

/** @param {string} markup It has been sanitised. */
export function htmlFrame(markup) {
  const node = h("iframe", { title: "Artifact", referrerPolicy: "no-referrer" });
  node.setAttribute("sandbox", "");
  node.srcdoc = `<!doctype html><meta http-equiv="Content-Security-Policy" content="${POLICY}">${markup}`;
  return node;
}

/**
 * As an image, it can load nothing.
 * @param {Blob} blob
 */
export async function svgFrame(blob) {
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([blob], { type: "image/svg+xml" }));
  await new Promise((resolve) => (reader.onloadend = resolve));
  return htmlFrame(
    `<body style="margin:0;height:100vh;display:grid;place-items:center"><img style="max-width:96vw;max-height:96vh" src="${reader.result}">`,
  );
}
