// The example handlers, each of which reports to the test's outside world before and after it acts.
// A test can so hold a step at either point, or make it fail before it has done anything.
import { StepError } from "invoq";
import handlers from "../../workers/handlers.js";

async function report(name, input, { runId, signal }) {
  const body = JSON.stringify({ input, runId });
  const response = await fetch(`${process.env.OUTSIDE_URL}/${name}`, { method: "POST", body, signal });
  const reply = await response.json();
  if (!response.ok) throw new StepError(reply.error, { acted: false });
}

export default handlers
  .filter(({ kind }) => kind !== "workflow")
  .map((handler) => ({
    ...handler,
    async run(input, ctx) {
      await report(handler.id, input, ctx);
      const output = await handler.run(input, ctx);
      await report(`after ${handler.id}`, input, ctx);
      return output;
    },
  }));
