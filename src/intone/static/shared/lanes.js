// One lane per track, with a playhead, on a zoomable time axis. A classic script; see dom.js.

/* global clamp, createElement, formatDuration, formatTrackName */
"use strict";

const READABLE_PIXELS_PER_SECOND = 8;
const MAX_PIXELS_PER_SECOND = 200;
const MAX_WIDTH_PIXELS = 1e7; // near the largest element that browsers can lay out
const TICK_INTERVALS_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 18000, 36000];
const MIN_TICK_SPACING_PIXELS = 64;
const TICK_LABEL_WIDTH_PIXELS = 40;
const BAR_PITCH_PIXELS = 3;
const BAR_WIDTH_PIXELS = 2;
const AMPLITUDE_EXPONENT = 0.7; // keeps quiet speech visible next to loud speech

/** Fires "zoom" when the zoom or its limits may have changed. */
class Lanes extends EventTarget {
  // The player's seek bar is the keyboard equivalent of the lanes.
  root = createElement("div", { className: "lanes", role: "group", ariaLabel: "Timeline", tabIndex: -1 });
  #content = createElement("div");
  #axis = createElement("div", { className: "axis", ariaHidden: "true" });
  #playhead = createElement("div", { className: "playhead" });
  #lanesByTrackName = new Map();
  #start = 0;
  #duration = 1;
  #zoom = 1; // content width divided by viewport width
  #waveform = null;
  #playheadTime = 0;

  /** `onSeek` is called with the time of a click outside the blocks. */
  constructor(onSeek) {
    super();
    this.root.append(this.#content);
    this.root.onscroll = () => this.drawViewport();
    this.#content.onclick = ({ target, clientX }) => {
      if (target.closest("button")) return;
      const { left, width } = this.#content.getBoundingClientRect();
      onSeek(this.#start + (this.#duration * (clientX - left)) / width);
    };
    new ResizeObserver(() => this.zoomBy(1)).observe(this.root);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.drawViewport());
  }

  get canZoomIn() {
    return this.#zoom < this.#getMaxZoom();
  }

  get canZoomOut() {
    return this.#zoom > 1;
  }

  set waveform(waveform) {
    this.#waveform = waveform;
    for (const { canvas } of this.#lanesByTrackName.values()) canvas.hidden = !waveform;
    this.drawViewport();
  }

  /** Sets the time range of the axis. Blocks must be positioned again afterwards. */
  setRange(start, end) {
    this.#start = start;
    this.#duration = Math.max(end - start, 0.1);
  }

  /** Creates an empty lane for each {channel, speaker} in `tracks`, and resets the zoom. */
  resetTracks(tracks) {
    this.#lanesByTrackName.clear();
    this.#content.replaceChildren();
    for (const track of tracks) {
      const trackName = formatTrackName(track);
      const label = trackName || (tracks.length > 1 ? "all channels" : "");
      const canvas = createElement("canvas", { hidden: !this.#waveform });
      const blocks = createElement("div", { className: "blocks" });
      const name = createElement("div", { className: "name", hidden: !label }, label);
      this.#content.append(createElement("div", { className: "lane" }, name, canvas, blocks));
      this.#lanesByTrackName.set(trackName, { canvas, blocks, channel: track.channel, coloredSpans: new Map() });
    }
    this.#content.append(this.#axis, this.#playhead);
    this.zoomToFit();
  }

  /** Positions the element `block` over `span`. `color`, if set, also tints the waveform there. */
  positionBlock(block, span, color) {
    const lane = this.#lanesByTrackName.get(formatTrackName(span));
    if (!block.parentNode) lane.blocks.append(block);
    if (color) lane.coloredSpans.set(block, { start: span.start, end: span.end, color });
    block.style.left = `${100 * this.#toFraction(span.start)}%`;
    block.style.width = `${(100 * (span.end - span.start)) / this.#duration}%`;
  }

  /** Moves the playhead. The viewport follows it, unless the user has scrolled away from it. */
  movePlayhead(time) {
    const { start, seconds } = this.#getViewport();
    const isVisible = (value) => start <= value && value <= start + seconds;
    if (isVisible(this.#playheadTime) && !isVisible(time)) this.#scrollToTime(time, 0.1);
    this.#playheadTime = time;
    this.#playhead.style.left = `${100 * this.#toFraction(time)}%`;
  }

  /** Multiplies the zoom by `factor`, within its limits, around the playhead if it is visible. */
  zoomBy(factor) {
    if (!this.root.clientWidth) return;
    const { start, seconds } = this.#getViewport();
    const playheadFraction = (this.#playheadTime - start) / seconds;
    const anchorFraction = playheadFraction >= 0 && playheadFraction <= 1 ? playheadFraction : 0.5;
    this.#setZoom(clamp(this.#zoom * factor, 1, this.#getMaxZoom()));
    this.#scrollToTime(start + anchorFraction * seconds, anchorFraction);
  }

  zoomToFit() {
    this.#setZoom(1);
    this.drawViewport();
  }

  /** Zooms in, if necessary, to READABLE_PIXELS_PER_SECOND. */
  zoomToReadableScale() {
    this.zoomBy(Math.max(1, READABLE_PIXELS_PER_SECOND / this.#getViewport().pixelsPerSecond));
  }

  /** Scrolls to the start of a span, unless the span is already fully visible. */
  scrollToSpan(span) {
    const { start, seconds } = this.#getViewport();
    if (span.start < start || span.end > start + seconds) this.#scrollToTime(span.start, 0.1);
  }

  /** Draws the visible ticks and waveforms only, so the cost is independent of the duration. */
  drawViewport() {
    const viewport = this.#getViewport();
    if (!viewport.width) return;
    this.#drawAxis(viewport);
    if (!this.#waveform) return;
    for (const lane of this.#lanesByTrackName.values()) this.#drawWaveform(lane, viewport);
  }

  /** Draws the blocks of the whole recording into `canvas`, with one row per lane. */
  drawOverview(canvas) {
    canvas.height = this.#lanesByTrackName.size;
    const context = canvas.getContext("2d");
    [...this.#lanesByTrackName.values()].forEach((lane, row) => {
      for (const { start, end, color } of this.#listColoredSpans(lane)) {
        context.fillStyle = color;
        context.fillRect(canvas.width * this.#toFraction(start), row, (canvas.width * (end - start)) / this.#duration, 1);
      }
    });
  }

  #listColoredSpans({ coloredSpans }) {
    return [...coloredSpans].filter(([block]) => !block.classList.contains("dim")).map(([, span]) => span);
  }

  #toFraction(time) {
    return (time - this.#start) / this.#duration;
  }

  #getViewport() {
    const width = this.root.clientWidth;
    const pixelsPerSecond = (width * this.#zoom) / this.#duration;
    const start = this.#start + this.root.scrollLeft / pixelsPerSecond;
    return { width, pixelsPerSecond, start, seconds: this.#duration / this.#zoom };
  }

  #getMaxZoom() {
    return Math.min(MAX_WIDTH_PIXELS, MAX_PIXELS_PER_SECOND * this.#duration) / this.root.clientWidth;
  }

  #setZoom(zoom) {
    this.#zoom = zoom;
    this.#content.style.width = `${100 * zoom}%`;
    this.dispatchEvent(new Event("zoom"));
  }

  /** Scrolls so that `time` is at `viewportFraction` of the viewport's width. */
  #scrollToTime(time, viewportFraction) {
    this.root.scrollLeft = (this.#toFraction(time) * this.#zoom - viewportFraction) * this.root.clientWidth;
    this.drawViewport();
  }

  #drawAxis({ pixelsPerSecond, start, seconds }) {
    const interval = TICK_INTERVALS_SECONDS.find((value) => value * pixelsPerSecond >= MIN_TICK_SPACING_PIXELS)
      ?? TICK_INTERVALS_SECONDS.at(-1);
    const lastTickTime = start + seconds - TICK_LABEL_WIDTH_PIXELS / pixelsPerSecond;
    const ticks = [];
    for (let time = Math.ceil(start / interval) * interval; time < lastTickTime; time += interval) {
      const tick = createElement("span", {}, formatDuration(time));
      tick.style.left = `${100 * this.#toFraction(time)}%`;
      ticks.push(tick);
    }
    this.#axis.replaceChildren(...ticks);
  }

  #drawWaveform(lane, { width, start, seconds }) {
    const { canvas, channel } = lane;
    const height = canvas.clientHeight;
    canvas.style.width = `${width}px`;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);

    const barCount = Math.ceil(width / BAR_PITCH_PIXELS);
    const barSeconds = (seconds * BAR_PITCH_PIXELS) / width;
    const toBarIndex = (time) => Math.max(0, (time - start) / barSeconds);
    const barColors = new Array(barCount).fill(getComputedStyle(canvas).color);
    for (const span of this.#listColoredSpans(lane)) {
      barColors.fill(span.color, Math.floor(toBarIndex(span.start)), Math.ceil(toBarIndex(span.end)));
    }
    this.#waveform.getPeaks(channel, start, barCount * barSeconds, barCount).forEach((peak, index) => {
      const barHeight = Math.max(1, 0.9 * height * peak ** AMPLITUDE_EXPONENT);
      context.fillStyle = barColors[index];
      context.fillRect(index * BAR_PITCH_PIXELS, (height - barHeight) / 2, BAR_WIDTH_PIXELS, barHeight);
    });
  }
}
