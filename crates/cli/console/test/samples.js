// Small files of the kinds that a command might make.

export function wav() {
  const head = Buffer.from("RIFF....WAVEfmt ....................data....");
  [
    [4, 8036],
    [16, 16],
    [20, 0x10001],
    [24, 8000],
    [28, 8000],
    [32, 0x80001],
    [40, 8000],
  ].forEach(([at, value]) => head.writeUInt32LE(value, at));
  return Buffer.concat([head, Buffer.alloc(8000, 128)]);
}

/** A picture, a PDF and a video, all made by the browser. */
export async function rendered(browser, markup) {
  const page = await browser.newPage({ viewport: { width: 480, height: 240 } });
  await page.setContent(markup);
  const webm = await page.evaluate(async () => {
    const canvas = document.createElement("canvas");
    const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm" });
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "teal" });
    const timer = setInterval(() => pen.fillRect(0, 0, 300 * Math.random(), 150), 30);
    const parts = [];
    await new Promise((resolve) => {
      recorder.ondataavailable = ({ data }) => {
        parts.push(data);
        if (parts.filter((it) => it.size).length > 3 && recorder.state === "recording")
          recorder.stop();
      };
      recorder.onstop = resolve;
      recorder.start(50);
    });
    clearInterval(timer);
    return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
  });
  const files = { png: await page.screenshot(), pdf: await page.pdf(), webm: Buffer.from(webm) };
  await page.close();
  return files;
}
