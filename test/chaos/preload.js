// Loaded into every worker, so that its calls to agents say who sent them, and it ends when the harness does.
process.env.WORKER_PID = String(process.pid);
process.stdin
  .on("close", () => process.exit(1))
  .resume()
  .unref();
