import { json } from "node:stream/consumers";
import { relay } from "./relay.js";

export function relayTo(url) {
  return async (request, { signal }) => {
    const response = await relay(url, request, signal);
    const body = await json(response);
    if (response.statusCode !== 200) throw new Error(body.error);
    return body;
  };
}
