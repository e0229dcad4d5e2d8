// The audio player of all pages: transport controls above the lanes. A classic script; see dom.js.

/* global Lanes, Playback, TIME_TOLERANCE_SECONDS, Waveform, clamp, createElement, createIconButton,
   formatTime, isDisabled, setDisabled */
"use strict";

const PLAYBACK_RATES = [0.75, 1, 1.25, 1.5, 2];
const MAX_SEEK_STEP_SECONDS = 5;
const SEEK_STEPS_BY_KEY = {
  ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -12, PageUp: 12, Home: -Infinity, End: Infinity,
};
const OVERVIEW_WIDTH_PIXELS = 1200;
const BLOB_SAMPLE_RATE = 16000;

/**
 * Events: "change" when playback starts or stops, "time" when the playhead moves, "clips" when
 * the playable clips change, and "error" when a clip cannot be loaded.
 */
class Player extends EventTarget {
  lanes = new Lanes((time) => this.seek(time));
  #root;
  #playback = new Playback();
  #playButton = createIconButton("play primary", "Play", () => this.togglePlayback());
  #elapsed = createElement("span", { className: "elapsed" });
  #total = createElement("span", { className: "muted" });
  #seekBar = createElement("input", { type: "range", step: "any", ariaLabel: "Position" });
  #overview = createElement("canvas", { width: OVERVIEW_WIDTH_PIXELS });
  #rateSelect = createElement("select", { className: "quiet", ariaLabel: "Playback speed", title: "Playback speed" });
  #zoomOutButton = createIconButton("zoom-out quiet", "Zoom out", () => this.lanes.zoomBy(0.5));
  #zoomInButton = createIconButton("zoom-in quiet", "Zoom in", () => this.lanes.zoomBy(2));
  #fitButton = createIconButton("zoom-fit quiet", "Zoom to fit", () => this.lanes.zoomToFit());
  #message = createElement("p", { className: "message", role: "note" });
  #start = 0;
  #end = 0;
  #pressedButton = null; // the button of the span that is playing
  #blobUrl = null;
  #animationFrame;

  /** Builds the player inside the element `root`. */
  constructor(root) {
    super();
    this.#root = root;
    for (const rate of PLAYBACK_RATES) this.#rateSelect.add(new Option(`${rate}×`, rate, rate === 1, rate === 1));
    root.classList.add("player");
    root.replaceChildren(
      createElement("div", { className: "transport" },
        this.#playButton,
        createElement("span", { className: "clock" }, this.#elapsed, this.#total),
        createElement("div", { className: "seek" }, this.#overview, this.#seekBar),
        this.#rateSelect,
        createElement("div", { className: "zoom" }, this.#zoomOutButton, this.#zoomInButton, this.#fitButton)),
      this.lanes.root,
      this.#message);

    this.#rateSelect.onchange = () => {
      this.#playback.rate = Number(this.#rateSelect.value);
    };
    this.#seekBar.oninput = () => this.seek(this.#seekBar.valueAsNumber);
    this.#seekBar.onkeydown = (event) => this.#handleSeekKey(event);
    this.lanes.root.onkeydown = (event) => this.#handleSeekKey(event);
    this.lanes.addEventListener("zoom", () => this.#renderZoomButtons());
    this.#playback.addEventListener("change", () => this.#renderPlaybackState());
    this.#playback.addEventListener("error", () => {
      this.#renderAvailability();
      this.dispatchEvent(new Event("error"));
    });
    this.clear("");
  }

  get isPlaying() {
    return this.#playback.isPlaying;
  }

  get hasAudio() {
    return this.#playback.clips.length > 0;
  }

  get time() {
    return this.#playback.time;
  }

  /** Unloads everything, and shows `message` in place of the lanes. */
  clear(message) {
    this.load({ end: 0 });
    this.#root.classList.add("unloaded");
    this.showMessage(message);
  }

  /** Shows the range from `start` to `end`, with one lane per {channel, speaker} of `tracks`. */
  load({ start = 0, end, tracks = [{}], waveform = null, clips = [] }) {
    URL.revokeObjectURL(this.#blobUrl);
    this.#blobUrl = null;
    this.#root.classList.remove("unloaded");
    this.#playback.pause(start);
    this.setRange(start, end);
    this.lanes.resetTracks(tracks);
    this.setAudio({ waveform, clips });
    this.drawBlocks();
  }

  /** Loads a short audio file. A later `load`, `loadBlob` or `clear` supersedes it. */
  async loadBlob(blob) {
    this.clear("");
    const url = URL.createObjectURL(blob);
    this.#blobUrl = url;
    const context = new OfflineAudioContext(1, 1, BLOB_SAMPLE_RATE);
    const buffer = await context.decodeAudioData(await blob.arrayBuffer());
    if (this.#blobUrl !== url) return;
    const waveform = new Waveform();
    waveform.appendSamples(buffer.getChannelData(0), buffer.sampleRate);
    this.#blobUrl = null; // so that `load` does not revoke it
    this.load({ end: buffer.duration, waveform, clips: [{ url, start: 0, end: buffer.duration }] });
    this.#blobUrl = url;
  }

  setRange(start, end) {
    this.#start = start;
    this.#end = end;
    Object.assign(this.#seekBar, { min: start, max: end });
    this.#total.textContent = ` / ${formatTime(end)}`;
    this.lanes.setRange(start, end);
  }

  /** Replaces the Waveform and the clips (see playback.js), and keeps the lanes. */
  setAudio({ waveform = null, clips = [] }) {
    this.lanes.waveform = waveform;
    this.#playback.setClips(clips);
    this.showMessage("");
    this.#renderAvailability();
    this.#renderTime();
  }

  /** Shows `message` under the lanes, to say why some or all of the audio cannot be played. */
  showMessage(message) {
    this.#message.textContent = message;
  }

  /** Redraws everything that depends on the lanes' blocks. */
  drawBlocks() {
    this.lanes.drawViewport();
    this.lanes.drawOverview(this.#overview);
  }

  canPlaySpan(span) {
    return this.#playback.findClip(span) !== undefined;
  }

  /**
   * Plays from `time` to the end. If no clip holds `time`, plays from the next clip.
   * Rejects with a NotAllowedError if the browser blocks autoplay.
   */
  async play(time = this.time) {
    if (!this.hasAudio) return;
    const span = { start: time < this.#end - 4 * TIME_TOLERANCE_SECONDS ? time : this.#start, end: this.#end };
    if (!this.canPlaySpan(span)) {
      const clipStarts = this.#playback.clips.map((clip) => clip.start).sort((first, second) => first - second);
      span.start = clipStarts.find((start) => start > span.start) ?? clipStarts[0];
    }
    this.#setPressedButton(null);
    await this.#playback.playSpan(span);
  }

  pause() {
    this.#playback.pause();
  }

  togglePlayback() {
    if (this.isPlaying) this.pause();
    else this.play();
  }

  /** Plays `span` and marks `button` as pressed, or stops if that button is already pressed. */
  toggleSpan(span, button) {
    if (button === this.#pressedButton) {
      this.pause();
    } else if (!isDisabled(button)) {
      this.#setPressedButton(button);
      this.#playback.playSpan(span);
    }
  }

  seek(time) {
    const clampedTime = clamp(time, this.#start, this.#end);
    if (this.isPlaying && this.canPlaySpan({ start: clampedTime + 4 * TIME_TOLERANCE_SECONDS })) this.play(clampedTime);
    else this.#playback.pause(clampedTime);
    this.lanes.scrollToSpan({ start: clampedTime, end: clampedTime });
    this.#renderTime();
  }

  #handleSeekKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const stepSeconds = Math.min(MAX_SEEK_STEP_SECONDS, (this.#end - this.#start) / 10);
    if (event.key === " ") this.togglePlayback();
    else if (event.key in SEEK_STEPS_BY_KEY) this.seek(this.time + stepSeconds * SEEK_STEPS_BY_KEY[event.key]);
    else return;
    event.preventDefault();
  }

  #setPressedButton(button) {
    if (this.#pressedButton) this.#pressedButton.ariaPressed = "false";
    if (button) button.ariaPressed = "true";
    this.#pressedButton = button;
  }

  #renderAvailability() {
    for (const control of [this.#playButton, this.#seekBar, this.#rateSelect]) control.disabled = !this.hasAudio;
    this.#root.classList.toggle("playable", this.hasAudio);
    this.#renderZoomButtons();
    this.dispatchEvent(new Event("clips"));
  }

  #renderZoomButtons() {
    setDisabled(this.#zoomInButton, !this.#end || !this.lanes.canZoomIn);
    setDisabled(this.#zoomOutButton, !this.lanes.canZoomOut);
    setDisabled(this.#fitButton, !this.lanes.canZoomOut);
  }

  #renderPlaybackState() {
    const label = this.isPlaying ? "Pause" : "Play";
    Object.assign(this.#playButton, { ariaLabel: label, title: label });
    this.#root.classList.toggle("playing", this.isPlaying);
    if (!this.isPlaying) this.#setPressedButton(null);
    this.#renderTime();
    this.dispatchEvent(new Event("change"));
  }

  #renderTime() {
    const { time } = this;
    this.#elapsed.textContent = formatTime(time);
    this.#seekBar.value = time;
    this.#seekBar.ariaValueText = formatTime(time);
    this.lanes.movePlayhead(time);
    this.dispatchEvent(new Event("time"));
    cancelAnimationFrame(this.#animationFrame);
    if (this.isPlaying) this.#animationFrame = requestAnimationFrame(() => this.#renderTime());
  }
}
