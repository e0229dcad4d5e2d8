// The page of `intone serve`: connects the controls to the service and the result view.

/* global Waveform, averageSegments, createChip, decodeBase64, formatDuration, getElement, getTopEmotion,
   showError, showStatus, sumDurations */
import { downloadBlob, downloadCsv, downloadJson } from "./downloads.js";
import { startRecording } from "./microphone.js";
import { fetchModel, uploadRecording } from "./service.js";
import { setToken } from "./shared/api.js";
import { ResultView, formatProgress, showFailure, showProgress } from "./view.js";

const REDRAW_INTERVAL_MS = 100;

let model = null; // the response of GET /v1/model
let view = null;
// Every recording since the page loaded, so that a new one never discards a result. Each has a
// `name`, and once it is scored a `result`, a `waveform` and `clips`. An upload also has its
// `file`, its `triage` rows and the `query` that produced the result. A microphone recording has
// `isLive`, `isUnsaved` and, once it is stopped, its `wavBlob`.
const recordings = [];
let selectedRecording = null;
let uploadController = new AbortController(); // aborted by Cancel, and by selecting a recording
let microphoneController = null; // aborted to stop the microphone; null while that is off
let microphoneRecordingCount = 0;

async function loadModel() {
  model = await fetchModel();
  view ??= new ResultView(model);
  getElement("unlock").hidden = true;
  getElement("speaker-options").hidden = !model.diarize;
  getElement("transcribe").parentNode.hidden = !model.transcribe;
  Object.assign(getElement("model-name"), { hidden: false, textContent: `Model: ${model.name}` });
  getElement("model").textContent = `Model: ${model.name}. ${model.terms}`;
  showStatus("");
}

function handleError(error, context) {
  if (error.status === 401) getElement("unlock").hidden = false;
  if (error.name !== "AbortError") showError(`${context}: ${error.message}`);
}

/** Sets a status that repeats the visible result, so only screen readers present it. */
function announceStatus(message) {
  showStatus(message);
  getElement("status").className = "visually-hidden";
}

function addRecording(recording) {
  const namesakeCount = recordings.filter(({ name }) => name === recording.name).length;
  recordings.push(recording);
  getElement("recordings").add(new Option(namesakeCount ? `${recording.name} (${namesakeCount + 1})` : recording.name));
  getElement("recording-choice").hidden = recordings.length < 2;
}

function selectRecording(recording) {
  uploadController.abort();
  uploadController = new AbortController();
  view?.player.pause();
  selectedRecording = recording;
  getElement("recordings").selectedIndex = recordings.indexOf(recording);
  showStatus("");
}

function showResult(recording) {
  view.showRecording(recording);
  announceStatus(`Done: ${getElement("prediction").textContent}.`);
}

function buildQuery() {
  const diarize = getElement("diarize").checked;
  const query = new URLSearchParams({
    channel: getElement("channels").checked ? "each" : "auto",
    diarize,
    transcribe: getElement("transcribe").checked,
  });
  if (diarize && getElement("speakers").value) query.set("num_speakers", getElement("speakers").valueAsNumber);
  return query.toString();
}

/** Uploads the recording's file. Its result is shown first, and its audio follows. */
async function scoreUpload(recording, query, signal) {
  const { file, name } = recording;
  for (const { url } of recording.clips ?? []) URL.revokeObjectURL(url);
  Object.assign(recording, { query: null, result: null, waveform: null, clips: [] });
  showProgress(name, { stage: "uploading" });
  if (!model) await loadModel();
  const limitMegabytes = model.limits.max_upload_mb;
  if (file.size > limitMegabytes * 1e6) throw new Error(`the file exceeds the limit of ${limitMegabytes} MB`);

  const chunksByChannel = new Map();
  const handlersByType = {
    progress(progress) {
      if (recording.result) view.player.showMessage(formatProgress(progress));
      else showProgress(name, progress);
    },
    result({ result, triage }) {
      Object.assign(recording, { result: { ...result, file: name }, triage });
      showResult(recording);
      view.player.showMessage(formatProgress({ stage: "encoding" }));
    },
    waveform({ waveform }) {
      recording.waveform = Waveform.parse(waveform);
    },
    audio({ channel, media_type: type, data }) {
      if (!chunksByChannel.has(channel)) chunksByChannel.set(channel, []);
      chunksByChannel.get(channel).push(new Blob([decodeBase64(data)], { type }));
    },
  };
  await uploadRecording(file, query, signal, (message) => handlersByType[message.type](message));
  recording.query = query;
  recording.clips = [...chunksByChannel].map(([channel, chunks]) => ({
    url: URL.createObjectURL(new Blob(chunks, { type: chunks[0].type })),
    start: 0,
    end: recording.result.duration,
    channel,
  }));
  view.player.setAudio(recording);
}

async function openRecording(recording) {
  microphoneController?.abort();
  selectRecording(recording);
  const { signal } = uploadController;
  const query = buildQuery();
  if (!recording.file || recording.query === query) {
    showResult(recording);
    return;
  }
  try {
    await scoreUpload(recording, query, signal);
  } catch (error) {
    if (signal.aborted) return;
    handleError(error, recording.name);
    if (recording.result) view.player.showMessage("The audio could not be loaded.");
    else showFailure(`${recording.name} was not scored.`);
  }
}

function cancelUpload() {
  uploadController.abort();
  showFailure(`Scoring ${selectedRecording.name} was canceled.`);
  getElement("retry").focus();
}

/** Scores the first of `files` now. The others are scored when they are selected. */
function addFiles(files) {
  const uploads = [...files].map((file) => ({ name: file.name, file }));
  for (const upload of uploads) addRecording(upload);
  if (uploads.length) openRecording(uploads[0]);
}

function applyOptions() {
  const speakersField = getElement("speakers");
  speakersField.disabled = !getElement("diarize").checked;
  if (speakersField.reportValidity() && selectedRecording?.file) openRecording(selectedRecording);
}

/** Aggregates a stream's events into a result with the fields of POST /v1/predict. */
function buildStreamResult(name, segments, duration, warnings) {
  const scores = averageSegments(segments, "scores");
  const result = {
    file: name,
    duration,
    speech_seconds: Number(sumDurations(segments).toFixed(3)),
    ...getTopEmotion(scores),
    scores,
  };
  if (model.ratings.length) result.ratings = averageSegments(segments, "ratings");
  const { digest, intone_version: version } = model;
  return { ...result, segments, warnings, model: { name: model.name, digest }, intone_version: version };
}

function showMicrophoneState(isOn) {
  getElement("microphone").ariaPressed = String(isOn);
  getElement("microphone").textContent = isOn ? "Stop the microphone" : "Use the microphone";
  getElement("input").classList.toggle("live", isOn);
  getElement("live-clock").hidden = !isOn;
  getElement("live-clock").textContent = "Starting…";
  getElement("live-scores").hidden = true;
}

async function startMicrophone(signal) {
  if (!model) await loadModel();
  view.player.pause();
  const recording = { isLive: true, isUnsaved: true };
  const segments = [];
  let lastRedrawTime = 0;
  const updateResult = (warnings = []) => {
    recording.result = buildStreamResult(recording.name, segments, audio.duration, warnings);
  };

  const audio = await startRecording(signal, {
    onAudio() {
      if (performance.now() - lastRedrawTime < REDRAW_INTERVAL_MS) return;
      lastRedrawTime = performance.now();
      getElement("live-clock").replaceChildren(createChip(formatDuration(audio.duration), "var(--danger)"));
      updateResult();
      view.updateLiveRecording(recording);
    },
    onEvent(event) {
      // A result names its model once, not in each segment.
      const { model: _model, intone_version: _version, ...segment } = event;
      segments[event.id] = segment;
      view.showLiveScores(event);
    },
    onStop: () => stopMicrophone(signal),
    onEnd(errorMessage) {
      recording.isLive = false;
      recording.wavBlob = audio.encodeWav();
      recording.clips = [{ url: URL.createObjectURL(recording.wavBlob), start: 0, end: audio.duration }];
      updateResult(errorMessage ? [`the microphone stopped: ${errorMessage}`] : []);
      if (selectedRecording === recording) showResult(recording);
    },
  });

  // The previous result is replaced only after the microphone has started successfully.
  microphoneRecordingCount += 1;
  recording.name = `microphone-${microphoneRecordingCount}`;
  recording.waveform = audio.waveform;
  addRecording(recording);
  selectRecording(recording);
  updateResult();
  view.showRecording(recording);
  view.showLiveScores({ scores: {} });
  getElement("live-scores").hidden = false;
  getElement("input").scrollIntoView();
  announceStatus("Listening.");
}

/** Stops the microphone, unless `signal` belongs to an earlier recording. */
function stopMicrophone(signal) {
  if (microphoneController?.signal !== signal) return;
  const controller = microphoneController;
  microphoneController = null;
  controller.abort();
  showMicrophoneState(false);
}

async function toggleMicrophone({ detail: clickCount }) {
  if (clickCount > 1) return; // the second click of a double click
  if (microphoneController) {
    stopMicrophone(microphoneController.signal);
    return;
  }
  microphoneController = new AbortController();
  const { signal } = microphoneController;
  showMicrophoneState(true);
  try {
    await startMicrophone(signal);
  } catch (error) {
    stopMicrophone(signal);
    handleError(error, "The microphone cannot be used");
  }
}

async function submitToken(event) {
  event.preventDefault();
  setToken(getElement("token").value);
  try {
    await loadModel();
  } catch (error) {
    handleError(error, "Authentication failed");
    return;
  }
  getElement("choose").focus();
  if (selectedRecording) openRecording(selectedRecording);
}

getElement("unlock").onsubmit = submitToken;
getElement("microphone").onclick = toggleMicrophone;
getElement("choose").onclick = ({ detail: clickCount }) => {
  // A double click on Stop would otherwise land on this button, which reappears.
  if (clickCount <= 1) getElement("file").click();
};
getElement("file").onchange = ({ target }) => {
  addFiles(target.files);
  target.value = ""; // so that choosing the same file again fires another change event
};
getElement("options").onchange = applyOptions;
getElement("recordings").onchange = ({ target }) => openRecording(recordings[target.selectedIndex]);
getElement("cancel").onclick = cancelUpload;
getElement("retry").onclick = () => openRecording(selectedRecording);
getElement("download-json").onclick = () => downloadJson(selectedRecording.result);
getElement("download-csv").onclick = () => downloadCsv(selectedRecording.result, model);
getElement("download-audio").onclick = () => {
  downloadBlob(selectedRecording.name, "wav", selectedRecording.wavBlob);
  selectedRecording.isUnsaved = false;
};
document.ondragover = (event) => {
  event.preventDefault();
  getElement("input").classList.add("drag-over");
};
document.ondragleave = () => getElement("input").classList.remove("drag-over");
document.ondrop = (event) => {
  event.preventDefault();
  getElement("input").classList.remove("drag-over");
  addFiles(event.dataTransfer.files);
};
// A microphone recording exists only in this page, so the browser asks before discarding it.
window.addEventListener("beforeunload", (event) => {
  if (recordings.some(({ isUnsaved }) => isUnsaved)) event.preventDefault();
});

applyOptions(); // a browser can restore the checkboxes after a reload
loadModel().catch((error) => {
  if (error.status === 401) getElement("unlock").hidden = false;
  else handleError(error, "Cannot load the model description");
});
