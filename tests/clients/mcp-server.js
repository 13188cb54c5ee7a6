// An MCP server on standard input and output, whose one tool asks for a form of every kind of field.

import readline from "node:readline";

const requestedSchema = {
  type: "object",
  required: ["port", "berth"],
  properties: {
    port: { type: "string", title: "Port", description: "Where the boat is going" },
    berth: { type: "integer", minimum: 1 },
    tide: { type: "string", enum: ["high", "low"] },
    crew: { type: "array", items: { type: "string", enum: ["cook", "mate"] } },
    pilot: { type: "boolean", title: "Take a pilot" },
  },
};
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
let calling;

for await (const line of readline.createInterface({ input: process.stdin })) {
  const { id, method, result } = JSON.parse(line);
  if (method === "initialize") {
    send({
      id,
      result: {
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo: { name: "harbour", version: "1" },
      },
    });
  } else if (method === "tools/list") {
    send({ id, result: { tools: [{ name: "book", inputSchema: { type: "object" } }] } });
  } else if (method === "tools/call") {
    calling = id;
    send({ id: "form", method: "elicitation/create", params: { message: "Where to?", requestedSchema } });
  } else if (id === "form") {
    const text = JSON.stringify({ ...result, key: process.env.HARBOUR_KEY, cwd: process.cwd() });
    send({ id: calling, result: { content: [{ type: "text", text }] } });
  }
}
