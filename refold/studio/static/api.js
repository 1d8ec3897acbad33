// Calls the server, with the token that the opened link carries.

export const token = new URLSearchParams(location.search).get("token");

export function get(path, query = {}) {
  return call("GET", path, query);
}

export function post(path, body = {}) {
  return call("POST", path, {}, JSON.stringify(body, mapsAsPairs), "application/json");
}

export function postBytes(path, query, bytes) {
  return call("POST", path, query, bytes, "application/octet-stream");
}

/** A path without a leading slash is one of the studio's own routes. */
async function call(method, path, query, body, type) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const url = `${path.startsWith("/") ? "" : "/studio/api/"}${path}?${new URLSearchParams(given)}`;
  const headers = { Authorization: `Bearer ${token}`, ...(type && { "Content-Type": type }) };
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Error("The studio does not answer. Is `refold studio` still running?");
  });
  const text = await response.text();
  const isJson = response.headers.get("content-type")?.includes("json");
  if (response.ok) return JSON.parse(text, pairsAsMaps);
  throw Object.assign(new Error(isJson ? JSON.parse(text).detail : text), { status: response.status });
}

// A pipeline's mappings are Maps here, because an object would reorder keys such as `1`.
const mapsAsPairs = (_, value) => (value instanceof Map ? { $pairs: [...value] } : value);
const pairsAsMaps = (_, value) => (Array.isArray(value?.$pairs) ? new Map(value.$pairs) : value);
