// Plays spans of a recording from its clips. A classic script; see dom.js.
//
// A clip is {url, start, end, channel}: an audio file that holds the recording from `start` to
// `end` seconds. It holds one channel if `channel` is an integer, and otherwise all of them.

"use strict";

const POLL_INTERVAL_MS = 20;
const TIME_TOLERANCE_SECONDS = 0.02; // the times of segments and clips are rounded

/** Fires "change" when playback starts or stops, and "error" when a clip cannot be loaded. */
class Playback extends EventTarget {
  #audio = new Audio();
  #clips = [];
  #loadedClip = null;
  #span = null; // the span that is playing
  #pausedTime = 0;
  #pollTimer;

  constructor() {
    super();
    this.#audio.preload = "metadata";
    this.#audio.onerror = () => this.#discardLoadedClip();
    // The media ended, or the operating system's media controls paused it.
    this.#audio.onpause = () => {
      if (this.#audio.paused) this.pause();
    };
    this.#audio.onplay = () => {
      if (!this.#span && !this.#audio.paused) this.playSpan({ start: this.time, end: Infinity });
    };
  }

  /** The playable clips, in order of preference. */
  get clips() {
    return this.#clips;
  }

  get isPlaying() {
    return this.#span !== null;
  }

  /** The position in the recording, in seconds. */
  get time() {
    if (!this.#span) return this.#pausedTime;
    return Math.min(this.#loadedClip.start + this.#audio.currentTime, this.#span.end);
  }

  set rate(rate) {
    this.#audio.defaultPlaybackRate = rate;
    this.#audio.playbackRate = rate;
  }

  /** Stops, replaces the clips, and loads the first one so that a missing file is found early. */
  setClips(clips) {
    this.pause();
    this.#clips = clips;
    this.#loadClip(clips[0] ?? null);
  }

  /** Returns the best clip that holds the start of `span`, or undefined. */
  findClip({ start, end, channel = null }) {
    const candidates = this.#clips.filter((clip) =>
      clip.start - TIME_TOLERANCE_SECONDS <= start && start < clip.end - TIME_TOLERANCE_SECONDS
      && (channel === null || (clip.channel ?? channel) === channel));
    const complete = candidates.filter((clip) => end <= clip.end + TIME_TOLERANCE_SECONDS);
    const preferred = complete.length ? complete : candidates;
    return preferred.find((clip) => (clip.channel ?? null) === channel) ?? preferred[0];
  }

  /** Plays `span`. Rejects with a NotAllowedError if the browser blocks autoplay. */
  async playSpan(span) {
    const clip = this.findClip(span);
    if (!clip) {
      this.pause(span.start);
      return;
    }
    this.#loadClip(clip);
    this.#span = span;
    this.#audio.currentTime = Math.max(0, span.start - clip.start);
    clearInterval(this.#pollTimer);
    this.#pollTimer = setInterval(() => {
      if (this.time >= span.end) this.pause();
    }, POLL_INTERVAL_MS);
    const playPromise = this.#audio.play();
    this.dispatchEvent(new Event("change"));
    try {
      await playPromise;
    } catch (error) {
      // Otherwise it was stopped before it began, or the element's error handler takes over.
      if (error.name !== "NotAllowedError") return;
      this.pause();
      throw error;
    }
  }

  /** Stops, and moves the position to `time`. */
  pause(time = this.time) {
    this.#pausedTime = time;
    if (!this.#span) return;
    this.#span = null;
    clearInterval(this.#pollTimer);
    this.#audio.pause();
    this.dispatchEvent(new Event("change"));
  }

  #loadClip(clip) {
    if (clip === this.#loadedClip) return;
    this.#loadedClip = clip;
    if (clip) this.#audio.src = clip.url;
    else this.#audio.removeAttribute("src");
    this.#audio.load();
  }

  #discardLoadedClip() {
    this.#clips = this.#clips.filter((clip) => clip !== this.#loadedClip);
    if (this.#span) this.playSpan(this.#span);
    this.dispatchEvent(new Event("error"));
  }
}
