// Paths are relative, so that the page works behind a proxy's prefix.

/** The query goes along, so that logging in leads back to what was shown. */
export const toLogin = () => location.assign(`login${location.search}`);

async function send(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("vqmon is not answering. Is `vqmon serve` still running?");
  }
  if (response.ok) return response;
  if (response.status === 401) {
    toLogin();
    await new Promise(() => {}); // the page is leaving, and has nothing more to show
  }
  const body = await response.json().catch(() => null);
  const detail = body?.detail ?? body?.error;
  const reason = Array.isArray(detail) ? detail.map((d) => `${d.loc.at(-1)}: ${d.msg}`).join("; ") : detail;
  throw new Error(reason ?? `The server answered ${response.status}.`);
}

async function request(path, options) {
  const response = await send(path, options);
  return response.status === 204 ? null : response.json();
}

/** A list in `query` repeats its parameter. */
export const url = (path, query) =>
  `${path}?${new URLSearchParams(Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one])))}`;

export const get = (path, query = {}, signal = null) => request(url(path, query), { signal });

export const file = async (path, query) => (await send(url(path, query))).blob();

export const post = (path, body) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
