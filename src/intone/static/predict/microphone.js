// Records the microphone, and streams it to the server.

/* global Waveform */
import { openStream } from "./service.js";

const MAX_RECORDING_MINUTES = 30; // the page keeps all samples in memory
const CLOSE_TIMEOUT_MS = 3000; // for the server's final events
const NORMAL_CLOSURE = 1000;
const WAV_HEADER_BYTES = 44;
// These filters alter the loudness and voice quality that carry emotion.
const AUDIO_CONSTRAINTS = { autoGainControl: false, noiseSuppression: false, echoCancellation: false };

/** The samples that were sent to the server. It grows during the recording. */
class RecordedAudio {
  waveform = new Waveform();
  #sampleRate;
  #chunks = [];
  #sampleCount = 0;

  constructor(sampleRate) {
    this.#sampleRate = sampleRate;
  }

  get duration() {
    return this.#sampleCount / this.#sampleRate;
  }

  /** Appends float `samples`, and returns them as 16-bit PCM. */
  appendSamples(samples) {
    const chunk = Int16Array.from(samples, (sample) => 32767 * Math.max(-1, Math.min(1, sample)));
    this.#chunks.push(chunk);
    this.#sampleCount += chunk.length;
    this.waveform.appendSamples(samples, this.#sampleRate);
    return chunk;
  }

  encodeWav() {
    const dataBytes = 2 * this.#sampleCount;
    const header = [
      "RIFF", Uint32Array.of(WAV_HEADER_BYTES - 8 + dataBytes), "WAVE",
      "fmt ", Uint32Array.of(16),
      Uint16Array.of(1, 1), // integer PCM, one channel
      Uint32Array.of(this.#sampleRate, 2 * this.#sampleRate), // samples and bytes per second
      Uint16Array.of(2, 16), // bytes and bits per sample
      "data", Uint32Array.of(dataBytes),
    ];
    return new Blob([...header, ...this.#chunks], { type: "audio/wav" });
  }
}

/**
 * Starts recording, and resolves with the RecordedAudio.
 *
 * @param signal Stops the recording when it aborts, or cancels it if it has not started yet.
 * @param callbacks.onAudio Called after each block of samples.
 * @param callbacks.onEvent Called with each event from the server.
 * @param callbacks.onStop Called as soon as the microphone is released.
 * @param callbacks.onEnd Called after the last event, with an error message or null.
 */
export async function startRecording(signal, { onAudio, onEvent, onStop, onEnd }) {
  if (!navigator.mediaDevices) throw new Error("browsers allow microphone access only on localhost or HTTPS");
  const mediaStream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS });
  const context = new AudioContext();
  const releaseMicrophone = () => {
    for (const track of mediaStream.getTracks()) track.stop();
    context.close();
  };
  let socket;
  try {
    await context.audioWorklet.addModule("page/recorder-worklet.js");
    socket = await openStream(context.sampleRate, signal);
  } catch (error) {
    releaseMicrophone();
    throw error;
  }

  const audio = new RecordedAudio(context.sampleRate);
  const recorder = new AudioWorkletNode(context, "recorder", { channelCount: 1, channelCountMode: "explicit" });
  let errorMessage = null;
  let closeTimer = null;

  const finishStream = (defaultErrorMessage) => {
    clearTimeout(closeTimer);
    socket.onmessage = null;
    socket.onclose = null;
    socket.close();
    onEnd(errorMessage ?? defaultErrorMessage);
  };
  const stopRecording = (reason = null) => {
    if (closeTimer !== null) return;
    errorMessage ??= reason;
    closeTimer = setTimeout(() => finishStream("the server did not respond, so the last scores are missing"), CLOSE_TIMEOUT_MS);
    recorder.port.onmessage = null;
    releaseMicrophone();
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type: "close" }));
    onStop();
  };
  signal.addEventListener("abort", () => stopRecording());
  mediaStream.getAudioTracks()[0].onended = () => stopRecording("the device was disconnected");
  recorder.port.onmessage = ({ data: samples }) => {
    socket.send(audio.appendSamples(samples));
    onAudio();
    if (audio.duration > 60 * MAX_RECORDING_MINUTES) stopRecording(`it reached the limit of ${MAX_RECORDING_MINUTES} minutes`);
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.error) errorMessage = message.error;
    else onEvent(message);
  };
  socket.onclose = ({ code }) => {
    stopRecording();
    finishStream(code === NORMAL_CLOSURE ? null : "the connection was lost");
  };
  context.createMediaStreamSource(mediaStream).connect(recorder).connect(context.destination);
  return audio;
}
