import { byId } from "./dom.js";

const POLL_MS = 300;

export const collection = () => byId("collection").value.trim() || "default";

async function request(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new Error("The server does not answer. Is it running?");
  });
  if (response.status === 401) {
    byId("key-form").hidden = false;
    byId("key").focus();
  }
  if (!response.ok) {
    const body = await response.json().catch(() => null);
    throw new Error(body?.error?.message ?? `The server answered ${response.status}.`);
  }
  return response;
}

export async function call(path, query = {}, options = {}) {
  const parameters = new URLSearchParams({ collection: collection(), ...query });
  return (await request(`${path}?${parameters}`, options)).json();
}

export async function runJob(path, query, file, onProgress) {
  let job = await call(path, query, { method: "POST", body: file });
  while (job.status === "running") {
    if (job.progress) onProgress(job.progress);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    job = await call(`api/jobs/${job.id}`);
  }
  if (job.status !== "done") throw new Error(job.error ?? "The job was cancelled.");
  return job.result;
}

// Resolves to the reply's `budwood` object.
export async function complete(body, { onDelta = () => {}, signal } = {}) {
  const options = { method: "POST", body: JSON.stringify({ ...body, stream: true }), signal };
  const response = await request("v1/chat/completions", options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const events = (unread + piece.value).split("\n\n");
    unread = events.pop();
    for (const event of events.filter((text) => text.startsWith("data: {"))) {
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      onDelta(chunk.choices[0].delta);
      if (chunk.budwood) return { ...chunk.budwood, finish: chunk.choices[0].finish_reason };
    }
  }
  throw new Error("The reply broke off. Send the message again.");
}
