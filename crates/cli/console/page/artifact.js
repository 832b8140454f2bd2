// Opens a file as a run left it.

import { fetchArtifact } from "./connection.js";
import { dialog, h, note } from "./dom.js";
import { htmlFrame, svgFrame } from "./frame.js";
import { markdown } from "./markdown.js";
import { delimited } from "./table.js";
import { baseName, escapeInvisible, printable, size } from "./words.js";

const TEXT_BYTES = 512 << 10;
const PAGE_BYTES = 16 << 20;

/**
 * @param {Blob} blob
 * @param {string} type
 * @returns {Promise<string>}
 */
function dataUrl(blob, type) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([blob], { type }));
  });
}

/**
 * Gives a function from a document's `src` to the image that the same run made there, if any.
 * @param {RunRef} kept
 * @param {string} from
 * @param {Change[]} changes
 */
function pictures(kept, from, changes) {
  const address = (/** @type {string} */ path) =>
    new URL(path.split("/").map(encodeURIComponent).join("/"), "file:///");
  /** @type {Map<Change, Promise<string | undefined>>} */
  const fetched = new Map();
  return async (/** @type {string} */ source) => {
    const wanted = URL.parse(source, address(from))?.href;
    const found = changes.find(
      (it) => it.mime?.startsWith("image/") && address(it.path).href === wanted,
    );
    if (!found || (found.bytes ?? 0) > PAGE_BYTES) return undefined;
    const load = async () => dataUrl(await fetchArtifact(kept, found.path), found.mime ?? "");
    if (!fetched.has(found))
      fetched.set(
        found,
        load().catch(() => undefined),
      );
    return fetched.get(found);
  };
}

/**
 * @param {Blob} blob
 * @param {string} mime
 * @param {(type: string) => string} url Gives an address for it, as that type.
 * @param {(source: string) => Promise<string | undefined>} picture
 * @returns {Promise<import("./dom.js").Child[]>}
 */
async function preview(blob, mime, url, picture) {
  const unshown = note("The browser can't show this file. Download it to open it elsewhere.");
  const isPage = ["text/html", "application/xhtml+xml", "image/svg+xml"].includes(mime);
  if (isPage && blob.size > PAGE_BYTES) return [unshown];
  if (mime === "image/svg+xml") return [svgFrame(await dataUrl(blob, mime))];
  if (isPage)
    return [
      await htmlFrame(await blob.text(), picture),
      note("Shown without scripts, links or network."),
    ];
  if (mime === "application/pdf") {
    return [
      navigator.pdfViewerEnabled ? h("iframe", { title: "Artifact", src: url(mime) }) : unshown,
    ];
  }
  const [kind] = mime.split("/");
  if (kind === "image" || kind === "audio" || kind === "video") {
    const node = kind === "image" ? h("img", { alt: "Artifact" }) : h(kind, { controls: true });
    node.onerror = () => node.replaceWith(unshown);
    node.src = url(mime);
    return [node];
  }
  if (kind !== "text" && !/[/+-](nd)?(json|xml)$/.test(mime)) return [unshown];
  const text = await blob.slice(0, TEXT_BYTES).text();
  const cut = blob.size > TEXT_BYTES && note(`This is its first ${size(TEXT_BYTES)}.`);
  if (mime === "text/markdown") return [markdown(text, picture), cut];
  if (mime === "text/csv") return [...delimited(text, ","), cut];
  if (mime === "text/tab-separated-values") return [...delimited(text, "\t"), cut];
  return [h("pre", "", escapeInvisible(text.replaceAll("\r\n", "\n"))), cut];
}

/**
 * @param {RunRef} kept
 * @param {Change} change
 * @param {Change[]} siblings
 */
export async function openArtifact(kept, { path, mime }, siblings) {
  const blob = await fetchArtifact(kept, path);
  /** @type {string[]} */
  const urls = [];
  const url = (/** @type {string} */ type) => {
    const made = URL.createObjectURL(new Blob([blob], { type }));
    urls.push(made);
    return made;
  };
  const content = await preview(blob, mime ?? "", url, pictures(kept, path, siblings));
  const download = h(
    "a",
    { href: url("application/octet-stream"), download: baseName(path) },
    "Download",
  );
  const footer = h("footer", "", `${size(blob.size)}, as the run left it`, download);
  const box = dialog(
    printable(path),
    h("div", { className: "body", tabIndex: 0 }, ...content),
    footer,
  );
  box.className = "artifact";
  box.addEventListener("close", () => urls.forEach((it) => URL.revokeObjectURL(it)));
}
