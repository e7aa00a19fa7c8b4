// The stock SDK's side of `./dev bench api`. Each line in names a trial; each line out is its seconds.
const assert = require("node:assert/strict");
const { createReadStream, createWriteStream } = require("node:fs");
const { createInterface } = require("node:readline");
const { Readable } = require("node:stream");
const { pipeline } = require("node:stream/promises");
const { Sandbox } = require("e2b");

const patient = { timeoutMs: 3_600_000, requestTimeoutMs: 600_000 };
const times = (count, each) => Promise.all(Array.from({ length: count }, (_, i) => each(i)));

const trials = {
  async create(_, made) {
    made.push(await Sandbox.create(patient));
    await made[0].commands.run("true");
  },
  command: (box) => box.commands.run("true"),
  upload: (box) => box.files.write("/tmp/large", Readable.toWeb(createReadStream("large",
    { highWaterMark: 1 << 20 })), patient),
  download: async (box) =>
    pipeline(await box.files.read("/tmp/large", { format: "stream", ...patient }),
             createWriteStream("back")),
  async crowd(_, made) {
    made.push(...(await times(50, () => Sandbox.create(patient))));
    await times(200, async (i) =>
      assert.equal((await made[i % 50].commands.run(`echo ${i}`, patient)).stdout, `${i}\n`));
  },
};

async function main() {
  const box = await Sandbox.create(patient);
  console.log(box.sandboxId);
  for await (const name of createInterface({ input: process.stdin })) {
    const made = [], began = performance.now();
    try {
      await trials[name](box, made);
      const seconds = (performance.now() - began) / 1000;
      await Promise.all(made.splice(0).map((each) => each.kill()));
      console.log(seconds);
    } catch (error) {
      console.error(error);
      console.log("inf");
    }
  }
}

main();
