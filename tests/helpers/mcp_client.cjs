// Relays between a test and the official SDK's client: mcp_client.cjs SERVER [ARG...]
// Each line in is [method of Client, parameters, timeout]; each line out is its result or error.
// With $ROOT the client has that root, and with $PROGRESS it waits on while it hears of progress.
const { createInterface } = require("node:readline");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ListRootsRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const { ROOT, PROGRESS } = process.env;
const patience = PROGRESS ? { onprogress() {}, resetTimeoutOnProgress: true } : {};

async function main([command, ...args]) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: ROOT ? { roots: {} } : {} });
  if (ROOT) client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: ROOT }] }));
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  for await (const line of createInterface({ input: process.stdin })) {
    const [method, parameters, timeout] = JSON.parse(line);
    try {
      console.log(JSON.stringify(await client[method](parameters ?? undefined, undefined, { timeout, ...patience })));
    } catch (error) {
      console.log(JSON.stringify({ code: error.code }));
    }
  }
  await client.close();
}

main(process.argv.slice(2));
