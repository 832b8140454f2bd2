/** On Windows the server runs in WSL, and translates the paths. */

import { join, win32 } from "node:path";

type Environment = Record<string, string | undefined>;

export function isWindows(): boolean {
  return process.platform === "win32";
}

export function wslCommand(hasOptions: boolean): string[] {
  // A bare name is looked for in the current folder first, where a command may have put one.
  const { SYSTEMROOT: root, STOCKADE_BINARY: chosen } = process.env;
  const wsl = root ? join(root, "System32", "wsl.exe") : "wsl.exe";
  // Otherwise a shell would read the caller's words.
  const verbatim = chosen || hasOptions ? ["--exec"] : [];
  return [wsl, ...verbatim, chosen || "stockade", "serve"];
}

/** Has a server behind `wsl.exe` take and give Windows' paths. */
export function environment(program: string, env: Environment = process.env): Environment {
  if (win32.parse(program).name.toLowerCase() !== "wsl") return env;
  // Only what this lists reaches Linux, and `/p` makes a Linux path of a value.
  const WSLENV = ["STOCKADE_PATHS:STOCKADE_DRIVE/p", env.WSLENV].filter(Boolean).join(":");
  // Its own errors would be in UTF-16.
  return { ...env, WSLENV, STOCKADE_PATHS: "windows", STOCKADE_DRIVE: "C:\\", WSL_UTF8: "1" };
}

/** A relative path of Linux's, in which on Windows no name becomes a separator or a drive. */
export function localName(path: string): string {
  // WSL shows them in the same way.
  const spelled = (it: string) => String.fromCharCode(0xf000 + it.charCodeAt(0));
  return isWindows() ? path.replace(/[^ -\uffff]|["*:<>?\\|]/g, spelled) : path;
}
