// Client for the service's HTTP and WebSocket routes.

import {
  createConnectionError, createResponseError, fetchJson, getAuthorizationHeaders, getTokenBytes,
} from "./shared/api.js";

const CONNECT_TIMEOUT_MS = 30_000;
const RESCORE_SECONDS = 1; // between provisional scores; the server's default is too slow for a live display

export function fetchModel() {
  return fetchJson("v1/model", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
}

/**
 * Uploads `file`, and calls `onMessage` with each message of server/playback.py. While the file is
 * being sent, the messages are {type: "progress", stage: "uploading", fraction}.
 *
 * This uses XMLHttpRequest, because fetch does not report the progress of an upload.
 */
export function uploadRecording(file, query, signal, onMessage) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let readOffset = 0;
    const readMessages = () => {
      if (request.status !== 200) return;
      const text = request.responseText;
      const endOffset = text.lastIndexOf("\n") + 1;
      const lines = text.slice(readOffset, endOffset).split("\n").slice(0, -1);
      readOffset = endOffset;
      for (const message of lines.map((line) => JSON.parse(line))) {
        if (message.type === "error") reject(new Error(message.error));
        else if (message.type === "end") resolve();
        else onMessage(message);
      }
    };
    request.upload.onprogress = ({ loaded, total }) => onMessage({ type: "progress", stage: "uploading", fraction: loaded / total });
    request.onprogress = readMessages;
    request.onload = () => {
      readMessages();
      reject(request.status === 200 ? new Error("the connection was lost") : createResponseError(request.status, request.responseText));
    };
    request.onerror = () => reject(readOffset ? new Error("the connection was lost") : createConnectionError());
    request.onabort = () => reject(signal.reason);
    signal.throwIfAborted();
    signal.addEventListener("abort", () => request.abort());

    request.open("POST", `v1/playback?${query}`);
    for (const [name, value] of Object.entries(getAuthorizationHeaders())) request.setRequestHeader(name, value);
    const body = new FormData();
    body.append("file", file);
    request.send(body);
  });
}

/** Resolves with an open WebSocket that accepts 16-bit mono PCM at `sampleRate`. */
export function openStream(sampleRate, signal) {
  const url = new URL(`v1/stream?sample_rate=${Math.round(sampleRate)}&rescore_seconds=${RESCORE_SECONDS}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  // Browsers cannot set WebSocket headers, so the token is sent as a subprotocol.
  const subprotocols = ["intone"];
  const tokenHex = getTokenBytes().map((byte) => byte.toString(16).padStart(2, "0")).join("");
  if (tokenHex) subprotocols.push(`token.${tokenHex}`);
  signal.throwIfAborted();
  const socket = new WebSocket(url, subprotocols);
  return new Promise((resolve, reject) => {
    const cancelConnection = () => {
      if (socket.readyState === WebSocket.CONNECTING) socket.close();
    };
    setTimeout(cancelConnection, CONNECT_TIMEOUT_MS);
    signal.addEventListener("abort", cancelConnection);
    socket.onopen = () => resolve(socket);
    socket.onerror = () => reject(signal.reason ?? new Error("the server is busy or cannot be reached"));
  });
}
