// BullMQ on a Redis that syncs each write. It keeps no history here. A job has one dependent at most, which is enough
// for a chain. Usage: node bullmq.mjs WORKLOAD TASKS URL

import { FlowProducer, Queue, Worker } from "bullmq";

const ADDED_AT_ONCE = 1000;
const QUEUE = "tasks";
const NOOP = { name: "noop", data: {}, opts: { removeOnComplete: true } };

const [workload, tasks, url] = process.argv.slice(2);
const options = { connection: { url } };
const [queue, flows] = [new Queue(QUEUE, options), new FlowProducer(options)];
const worker = new Worker(QUEUE, async () => {}, { ...options, concurrency: workload === "chain" ? 1 : 100 });
/** @type {PromiseWithResolvers<void>} */
const last = Promise.withResolvers();
let left = Number(tasks);

worker.on("completed", () => {
  left -= 1;
  if (left === 0) last.resolve();
});
await Promise.all([queue.waitUntilReady(), flows.waitUntilReady(), worker.waitUntilReady()]);

const began = performance.now();
if (workload === "chain") {
  /** @type {import("bullmq").FlowJob} */
  let flow = { ...NOOP, queueName: QUEUE };
  for (let length = 1; length < left; length += 1) flow = { ...NOOP, queueName: QUEUE, children: [flow] };
  await flows.add(flow);
} else {
  for (let unsent = left; unsent > 0; unsent -= ADDED_AT_ONCE) {
    await queue.addBulk(Array(Math.min(unsent, ADDED_AT_ONCE)).fill(NOOP));
  }
}
await last.promise;
console.log((performance.now() - began) / 1000);
process.exit();
