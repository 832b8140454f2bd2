// Shows a command's HTML or SVG in a frame that has no scripts, no origin and no network.

import { h } from "./dom.js";

const POLICY =
  "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; media-src data:";
/** No policy stops the look-ups and connections that a browser makes ahead of time for these. */
const PRECONNECTING = [
  "link",
  "meta",
  "base",
  "iframe",
  "frame",
  "object",
  "embed",
  "form",
  "area",
  "a",
];

/** @param {string} markup */
function frame(markup) {
  const node = h("iframe", { title: "Artifact", referrerPolicy: "no-referrer" });
  node.setAttribute("sandbox", "");
  node.srcdoc = `<!doctype html><meta http-equiv="Content-Security-Policy" content="${POLICY}">${markup}`;
  return node;
}

/** @param {string} dataUrl */
export const svgFrame = (dataUrl) =>
  frame(
    `<body style="margin:0;height:100vh;display:grid;place-items:center"><img style="max-width:96vw;max-height:96vh" src="${dataUrl}">`,
  );

/**
 * @param {string} text
 * @param {(source: string) => Promise<string | undefined>} picture
 */
export async function htmlFrame(text, picture) {
  // Renamed in the text, since a tag's name has no other spelling and a tree may parse anew.
  const tags = new RegExp(`<(/?)(${PRECONNECTING.join("|")})(?=[\\s/>])`, "gi");
  const inert = (/** @type {string} */ markup) =>
    markup.replace(tags, (_, end, name) => `<${end}inert-${name}`);
  const page = new DOMParser().parseFromString(inert(text), "text/html");
  // These have no end tags, so they now hold what followed them.
  for (const node of page.querySelectorAll("inert-link, inert-meta, inert-base, inert-embed")) {
    node.replaceWith(...node.childNodes);
  }
  for (const image of [...page.images].slice(0, 200)) {
    const made = await picture(image.getAttribute("src") ?? "");
    if (made) image.setAttribute("src", made);
  }
  return frame(
    `<style>inert-a{text-decoration:underline}</style>${inert(page.documentElement.outerHTML)}`,
  );
}
