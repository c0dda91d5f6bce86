// Requests to the server. One that is about a collection is always told which: there is no default.

import { askForKey, headersFor, storedKey } from "./key.js";

// What a browser may still send while its page is closing.
const MOST_KEPT_ALIVE = 10_000;

export class Unreachable extends Error {
  message = "The server does not answer. Is it running?";
}

export async function request(method, path, { query = {}, json, body, signal } = {}) {
  body ??= json && JSON.stringify(json);
  const keepalive = ["PUT", "PATCH"].includes(method) && body.length < MOST_KEPT_ALIVE;
  const options = { method, body, signal, keepalive, headers: headersFor(storedKey()) };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch((error) => {
    throw signal?.aborted ? error : new Unreachable();
  });
  if (response.status === 401) {
    askForKey();
    throw new DOMException("The key is missing.", "AbortError");
  }
  if (!response.ok) {
    const told = (await response.json().catch(() => null))?.error;
    const message = told?.message ?? `The server answered ${response.status}.`;
    throw Object.assign(new Error(message), { status: response.status });
  }
  return response;
}

// A number holds 15 digits, and an id in a database may have more. Such a one keeps its digits.
const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && context
      ? JSON.rawJSON(context.source)
      : value,
  );

export const call = async (...given) => parse(await (await request(...given)).text());

export const get = (path, query) => call("GET", path, { query });

export const post = (path, query, json) => call("POST", path, { query, json });

// Each line of a response that is lines of JSON, as it comes.
export async function* lines(path, signal) {
  const response = await request("GET", path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const { done, value } = await reader.read().catch((error) => {
      throw signal.aborted ? error : new Unreachable();
    });
    if (done) throw new Unreachable();
    const whole = (unread + value).split("\n");
    unread = whole.pop();
    yield* whole.map(parse);
  }
}
