/** A sandbox for the commands that AI agents run. Start with {@link Client}. */

export type { AuditOptions } from "./audit.js";
export { Client, type ClientOptions, type OpenOptions } from "./client.js";
export { Disconnected, StockadeError } from "./errors.js";
export type { Abortable, Approver, Listener, Verdict } from "./exchange.js";
export type { Job } from "./job.js";
export type * from "./protocol.js";
export { binary } from "./server.js";
export type { AllowOptions, CallOptions, Command, RunOptions, Session } from "./session.js";
export type { DownloadOptions, Sink, Source, UploadOptions } from "./transfers.js";
