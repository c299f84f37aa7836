// An http agent that books pickups, cancels them, and says what became of them: npx tsx workers/agents/courier.ts
import { createServer, type Server } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { z } from "zod";

const call = z.object({ call_id: z.string(), input: z.unknown() });
const pickup = z.object({ order: z.string(), postcode: z.string() });

const ISLANDS = /^(27498|2599\d|264[678]\d)$/;

type Answer = [status: number, body: object];

export class Courier {
  readonly bookings = new Map<string, { booking: string; order: string }>();
  /** A rollback can overtake the call that it undoes. That call must then be refused. */
  private readonly cancelled = new Set<string>();
  /** The replies to the calls that have succeeded. One that has failed would fail again in the same way. */
  private readonly answered = new Map<string, object>();
  private issued = 0;

  book({ call_id, input }: z.output<typeof call>): Answer {
    if (this.cancelled.has(call_id)) return [409, { error: "this call has been rolled back" }];
    const { order, postcode } = pickup.parse(input);
    const { booking } = this.bookings.get(call_id) ?? { booking: `P-${++this.issued}` };
    this.bookings.set(call_id, { booking, order });
    const side_effects = [{ booked: booking }];
    // The slot is reserved before a van is found, so this failure leaves something behind.
    if (ISLANDS.test(postcode)) return [503, { error: `no van serves ${postcode}`, side_effects }];
    this.answered.set(call_id, { booking, side_effects });
    return [200, { booking, side_effects }];
  }

  cancel({ call_id }: z.output<typeof call>): Answer {
    this.cancelled.add(call_id);
    this.answered.delete(call_id);
    return [200, { cancelled: this.bookings.delete(call_id) }];
  }

  status({ call_id }: z.output<typeof call>): Answer {
    return [
      200,
      this.answered.has(call_id)
        ? { outcome: "happened", output: this.answered.get(call_id) }
        : { outcome: "not_happened" },
    ];
  }

  serve(): Server {
    return createServer((request, response) => {
      const answer = async (): Promise<Answer> => {
        if (request.url === "/book") return this.book(call.parse(await json(request)));
        if (request.url === "/cancel") return this.cancel(call.parse(await json(request)));
        if (request.url === "/status") return this.status(call.parse(await json(request)));
        return [404, { error: "POST to /book, /cancel or /status" }];
      };
      void answer()
        .catch((): Answer => [400, { error: "send {call_id, input: {order, postcode}}" }])
        .then(([status, body]) =>
          response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
        );
    });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { HOST = "127.0.0.1", PORT = "8700" } = process.env;
  new Courier().serve().listen(Number(PORT), HOST, () => console.log(`The courier is listening on ${HOST}:${PORT}`));
}
