// Each counterpart passes its request to the test's outside world, and answers as that does, in its own protocol.
import { once } from "node:events";
import { request as httpRequest } from "node:http";

/** Resolves with the response as a stream. Rejects if the outside world hangs up. */
export async function relay(url, request, signal) {
  const sent = httpRequest(url, { method: "POST", agent: false, signal });
  const [response] = await once(sent.on("error", () => {}).end(JSON.stringify(request)), "response");
  return response;
}
