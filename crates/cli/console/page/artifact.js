// Opens a file as a run left it. The console parses its text, in `src/console/preview`.

import { call, fetchArtifact } from "./connection.js";
import { button, dialog, failure, h, note } from "./dom.js";
import { htmlFrame, svgFrame } from "./frame.js";
import { markdown } from "./markdown.js";
import { table } from "./table.js";
import { baseName, escapeInvisible, printable, size } from "./words.js";

const SVG_BYTES = 16 << 20;

/**
 * @param {ChangeSet} set
 * @param {string} path
 * @param {string} mime
 */
async function textPreview(set, path, mime) {
  const it = await call("preview", { ...set, path, mime });
  const cut = it.is_cut && note("This is its start. Download it to see the rest.");
  if ("html" in it)
    return [htmlFrame(it.html), note("Shown without scripts, links or network."), cut];
  if ("markdown" in it) return [markdown(it.markdown), cut];
  if ("table" in it) return [...table(it.table), cut];
  return [h("pre", "", escapeInvisible(it.text)), cut];
}

/**
 * @param {ChangeSet} set
 * @param {Change} change
 * @param {(type: string) => Promise<string>} url Gives an address for it, as that type.
 * @returns {Promise<import("./dom.js").Child[]>}
 */
async function preview(set, { path, mime: known, bytes }, url) {
  const unshown = note("The browser can't show this file. Download it to open it elsewhere.");
  const mime = known ?? "";
  const [kind] = mime.split("/");
  if (mime === "image/svg+xml") {
    return [(bytes ?? 0) > SVG_BYTES ? unshown : await svgFrame(await fetchArtifact(set, path))];
  }
  if (mime === "application/pdf" && navigator.pdfViewerEnabled) {
    return [h("iframe", { title: "Artifact", src: await url(mime) })];
  }
  if (kind === "image" || kind === "audio" || kind === "video") {
    const node = kind === "image" ? h("img", { alt: "Artifact" }) : h(kind, { controls: true });
    node.onerror = () => node.replaceWith(unshown);
    node.src = await url(mime);
    return [node];
  }
  const isText = kind === "text" || /[/+-](nd)?(json|xml)$/.test(mime);
  return isText ? textPreview(set, path, mime) : [unshown];
}

/**
 * @param {ChangeSet} set
 * @param {Change} change
 */
export async function openArtifact(set, change) {
  const { path, bytes } = change;
  /** @type {string[]} */
  const urls = [];
  const url = async (/** @type {string} */ type) => {
    const made = URL.createObjectURL(new Blob([await fetchArtifact(set, path)], { type }));
    urls.push(made);
    return made;
  };
  const content = await preview(set, change, url).catch((error) => [failure(error)]);
  const download = async () =>
    h("a", { href: await url("application/octet-stream"), download: baseName(path) }).click();
  const origin = `${size(bytes ?? 0)}, as ${set.run ? "the run left it" : set.since ? "the runs left it" : "the fork has it"}`;
  const footer = h("footer", "", origin, button("Download", download));
  const box = dialog(
    printable(path),
    h("div", { className: "body", tabIndex: 0 }, ...content),
    footer,
  );
  box.className = "artifact";
  box.addEventListener("close", () => urls.forEach((it) => URL.revokeObjectURL(it)));
}
