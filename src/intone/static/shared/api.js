// HTTP client for the served pages. URLs are relative, so a page also works behind a proxy prefix.

let tokenBytes = []; // UTF-8

export function setToken(token) {
  tokenBytes = [...new TextEncoder().encode(token.trim())];
}

export function getTokenBytes() {
  return tokenBytes;
}

export function getAuthorizationHeaders() {
  // Browsers send each character of a header as one byte.
  return tokenBytes.length ? { Authorization: `Bearer ${String.fromCharCode(...tokenBytes)}` } : {};
}

export function createConnectionError() {
  return new Error("the server cannot be reached; check that it is running");
}

/** Returns an Error with the message in the response's `bodyText`, and the HTTP `status`. */
export function createResponseError(status, bodyText) {
  let message;
  try {
    message = JSON.parse(bodyText).error;
  } catch {
    // A proxy's error page is not JSON.
  }
  return Object.assign(new Error(message ?? `the server returned HTTP ${status}`), { status });
}

/**
 * Sends a request with the bearer token, and resolves with a successful response.
 * For an error response, rejects with an Error that has the server's message and HTTP `status`.
 */
export async function sendRequest(url, options = {}) {
  let response;
  try {
    response = await fetch(url, { ...options, headers: { ...options.headers, ...getAuthorizationHeaders() } });
  } catch (error) {
    throw error.name === "AbortError" ? error : createConnectionError();
  }
  if (response.ok) return response;
  throw createResponseError(response.status, await response.text());
}

export async function fetchJson(url, options) {
  const response = await sendRequest(url, options);
  return response.json();
}
