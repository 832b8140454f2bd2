// Runs Stockade's hooks, since OpenCode has plugins in place of hook commands.
import { spawnSync } from "node:child_process";

const run = (script, call) =>
  spawnSync("sh", ["-c", script], { input: JSON.stringify(call), encoding: "utf8" }).stdout;

const context = (call) => {
  const answer = run('sh "$STOCKADE_HOOKS/notify"', call);
  return answer ? [JSON.parse(answer).hookSpecificOutput.additionalContext] : [];
};

export const Stockade = async () => {
  const briefing = context({ hook_event_name: "SessionStart" });
  return {
    "experimental.chat.system.transform": async (_, { system }) => {
      system.push(...briefing);
    },
    "tool.execute.before": async ({ tool }, { args }) => {
      run("cat >/dev/.stockade/call-begins", { tool_name: tool, tool_input: args });
    },
    "tool.execute.after": async ({ args }, result) => {
      run("cat >/dev/.stockade/call-ends", {});
      const call = { hook_event_name: "PostToolUse", tool_input: args, tool_response: result.output };
      for (const text of context(call)) {
        // An MCP server's result is a list of parts.
        if (result.content) result.content.push({ type: "text", text });
        else result.output += `\n\n${text}`;
      }
    },
  };
};
