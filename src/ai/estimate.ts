// How many tokens a request has, where its provider does not say.
import type { ModelMessage } from "ai";
import type { Json } from "../util/json.js";

export const CHARACTERS_PER_TOKEN = 4;
/** Providers scale a picture down, so its size in bytes says nothing. */
const TOKENS_PER_IMAGE = 1600;
/** Of a file that is neither a picture nor text, such as a PDF or sound. */
const BYTES_PER_TOKEN = 50;

type Part = Exclude<ModelMessage["content"], string>[number];

export function estimateInput(system: string, tools: Json, messages: ModelMessage[]): number {
  const parts = messages.flatMap(({ content }) =>
    typeof content === "string" ? tokensIn(content) : content.map(tokensOfPart),
  );
  return Math.ceil(parts.reduce((sum, tokens) => sum + tokens, tokensIn([system, tools])));
}

function tokensIn(value: unknown): number {
  return JSON.stringify(value).length / CHARACTERS_PER_TOKEN;
}

function tokensOfPart(part: Part): number {
  if (part.type === "image") return TOKENS_PER_IMAGE;
  if (part.type === "file") return tokensOfFile(part);
  if (part.type === "tool-result" && part.output.type === "content")
    return part.output.value.reduce((sum, item) => sum + ("data" in item ? tokensOfFile(item) : tokensIn(item)), 0);
  // These hold signatures and encrypted reasoning.
  return tokensIn({ ...part, providerOptions: undefined });
}

/** A stored file is base64 or a URL. */
function tokensOfFile({ data, mediaType }: { data: unknown; mediaType: string }): number {
  const bytes = typeof data === "string" ? Buffer.byteLength(data, "base64") : 0;
  if (mediaType.startsWith("image/")) return TOKENS_PER_IMAGE;
  if (mediaType.startsWith("text/")) return bytes / CHARACTERS_PER_TOKEN;
  return Math.max(bytes / BYTES_PER_TOKEN, TOKENS_PER_IMAGE);
}
