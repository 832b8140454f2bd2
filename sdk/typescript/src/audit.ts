import type { Connection } from "./connection.js";
import type { AuditEntry, AuditParams, AuditPage } from "./protocol.js";

export type AuditOptions = Pick<AuditParams, "session" | "workspace">;

/** Every page of an audit trail. */
export async function audit(connection: Connection, options: AuditOptions): Promise<AuditEntry[]> {
  const entries = [];
  for (let cursor: number | null = 0; cursor !== null;) {
    const page: AuditPage = await connection.request("audit", { ...options, cursor });
    entries.push(...page.entries);
    cursor = page.next_cursor;
  }
  return entries;
}
