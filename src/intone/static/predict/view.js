// Renders the selected recording: its progress, its result, or the reason why it has none.

/* global Player, Timeline, createChip, createElement, createScoreChart, formatDuration, formatPercent,
   formatPrediction, getElement, showFacts */

const PROGRESS_TEXT_BY_STAGE = {
  uploading: "Uploading",
  queued: "Waiting for the server",
  scoring: "Scoring",
  transcribing: "Transcribing",
  encoding: "Preparing the audio",
};

/** Shows only the panel with the ID `panelId`. */
function showPanel(panelId) {
  for (const id of ["progress", "placeholder", "result"]) getElement(id).hidden = id !== panelId;
}

/** Says why the selected upload has no result, and offers to score it again. */
export function showFailure(message) {
  showPanel("placeholder");
  getElement("placeholder-text").textContent = message;
  getElement("retry").hidden = false;
}

export function showProgress(name, { stage, fraction, seconds }) {
  showPanel("progress");
  const position = seconds ? `, at ${formatDuration(seconds)}` : "";
  getElement("progress-text").replaceChildren(
    createElement("b", { dir: "auto" }, name), " ",
    createElement("span", { className: "muted" }, formatProgress({ stage, fraction }) + position));
  if (fraction) getElement("progress-bar").value = fraction;
  else getElement("progress-bar").removeAttribute("value");
}

export function formatProgress({ stage, fraction }) {
  return PROGRESS_TEXT_BY_STAGE[stage] + (fraction ? `: ${formatPercent(fraction)}` : "…");
}

export class ResultView {
  player = new Player(getElement("player"));
  #model;
  #timeline;

  /** `model` is the response of GET /v1/model. */
  constructor(model) {
    this.#model = { labels: model.labels, ratings: model.ratings, colors: model.colours };
    this.#timeline = new Timeline(getElement("timeline"), this.player, this.#model);
    this.player.addEventListener("error", () => this.player.showMessage("This browser cannot play the audio."));
  }

  /** Shows a recording of main.js. */
  showRecording(recording) {
    const { result, triage, waveform, clips, isLive } = recording;
    showPanel("result");
    getElement("name").textContent = recording.name;
    getElement("download-audio").hidden = Boolean(recording.file);
    getElement("download-audio").disabled = !recording.wavBlob;
    const notes = [...result.warnings, ...result.notes ?? []];
    getElement("notes").textContent = notes.length ? `Note: ${notes.join("; ")}.` : "";
    getElement("notes").classList.toggle("warning", result.warnings.length > 0);
    this.#showSummary(recording);
    this.#timeline.showRecording(
      { end: result.duration, segments: result.segments, triage, waveform, clips },
      isLive ? "Segments appear here when you speak." : "No speech was detected in this recording.");
    if (isLive) this.player.showMessage("Playback is available after you stop the microphone.");
  }

  /** Extends the microphone recording that is shown. */
  updateLiveRecording(recording) {
    const { duration, segments } = recording.result;
    this.#showSummary(recording);
    this.player.setRange(0, duration);
    this.#timeline.updateSegments(segments);
  }

  /** Shows the scores of the stream's latest event. */
  showLiveScores(event) {
    getElement("live-scores").replaceChildren(createScoreChart(this.#model, event));
  }

  #showSummary({ result, isLive }) {
    const hasSpeech = result.segments.length > 0;
    let prediction = isLive ? "Listening…" : "No speech";
    if (hasSpeech) prediction = formatPrediction(result) || "uncertain";
    const color = this.#model.colors[result.emotion];
    showFacts(getElement("facts"), [
      ["Overall", createElement("span", { id: "prediction" }, result.emotion ? createChip(prediction, color) : prediction)],
      ["Duration", formatDuration(result.duration)],
      ["Speech", formatDuration(result.speech_seconds)],
    ]);
    getElement("download-csv").disabled = !hasSpeech;
  }
}
