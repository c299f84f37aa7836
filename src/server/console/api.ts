// The HTTP API. The token lives in this tab's session storage, and is sent only as a header.

const TOKEN = "invoq token";
const TIMEOUT_MS = 15_000;

export const session = {
  isOpen: () => sessionStorage.getItem(TOKEN) !== null,
  // Encoded, since a header cannot hold whatever may have been pasted.
  open: (token) => sessionStorage.setItem(TOKEN, encodeURIComponent(token.trim())),
  close: () => sessionStorage.removeItem(TOKEN),
};

export function get(path, query = {}) {
  return request(`${path}${queryString(query)}`, { method: "GET" });
}

export function post(path, body = {}) {
  return request(path, { method: "POST", body: JSON.stringify(body) });
}

/** Without the members that are empty. */
export function queryString(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return text && `?${text}`;
}

/** A refusal is thrown, with its `status`. */
async function request(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "Content-Type": "application/json" };
  let response, body;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    body = await response.json();
  } catch (cause) {
    throw new Error("the server does not answer", { cause });
  }
  if (response.ok) return body;
  throw Object.assign(new Error(body.error?.message ?? response.statusText), { status: response.status });
}
