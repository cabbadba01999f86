// Paths are relative, so that the page works behind a proxy's prefix.

async function request(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("vqmon is not answering. Is `vqmon serve` still running?");
  }
  const body = await response.json().catch(() => null);
  if (response.ok) return body;
  const detail = body?.detail ?? body?.error;
  const reason = Array.isArray(detail) ? detail.map((d) => `${d.loc.at(-1)}: ${d.msg}`).join("; ") : detail;
  throw new Error(reason ?? `The server answered ${response.status}.`);
}

export const get = (path, query = {}, signal = null) =>
  request(`${path}?${new URLSearchParams(query)}`, { signal });

export const post = (path, body) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
