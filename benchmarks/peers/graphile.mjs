// graphile-worker on Postgres, with the settings of its own performance tests. It keeps no history, and its jobs can't
// depend on each other, so in a chain each adds the next. Usage: node graphile.mjs WORKLOAD TASKS URL

import { scheduler } from "node:timers/promises";
import { Logger, run } from "graphile-worker";
import pg from "pg";

const ADDED_AT_ONCE = 10_000;

const [workload, tasks, connectionString] = process.argv.slice(2);
const database = new pg.Client(connectionString);
/** @type {PromiseWithResolvers<void>} */
const last = Promise.withResolvers();
let left = Number(tasks);

const runner = await run({
  connectionString,
  logger: new Logger(() => () => {}),
  preset: { worker: { concurrentJobs: 24, maxPoolSize: 25, localQueue: { size: 5000 }, completeJobBatchDelay: 10 } },
  taskList: {
    warm: () => {},
    noop: async (_, { addJob }) => {
      left -= 1;
      if (left === 0) last.resolve();
      else if (workload === "chain") await addJob("noop", {});
    },
  },
});

/** A job is deleted once its result is stored. */
async function emptied() {
  while ((await database.query("SELECT FROM graphile_worker._private_jobs LIMIT 1")).rowCount) await scheduler.wait(1);
}

/** @param {number} count */
async function add(count) {
  const jobs = JSON.stringify(Array(count).fill({ identifier: "noop", payload: {} }));
  const specs = "ARRAY(SELECT json_populate_recordset(NULL::graphile_worker.job_spec, $1))";
  await database.query(`SELECT count(*) FROM graphile_worker.add_jobs(${specs})`, [jobs]);
}

await database.connect();
await runner.addJob("warm", {});
await emptied();

const began = performance.now();
for (let unsent = workload === "chain" ? 1 : left; unsent > 0; unsent -= ADDED_AT_ONCE) {
  await add(Math.min(unsent, ADDED_AT_ONCE));
}
await last.promise;
await emptied();
console.log((performance.now() - began) / 1000);
process.exit();
