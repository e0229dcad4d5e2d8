// The peak amplitudes that the player draws. A classic script; see dom.js.

"use strict";

class Waveform {
  #start = 0;
  #peaksPerSecond = 100;
  #peaksByChannel = new Map([[null, []]]); // null is the downmix
  #maxPeak = 0.01; // the floor keeps near-silence from being drawn at full height
  #sampleCount = 0;

  /** Reads the output of `Waveform.serialize` in reports/waveform.py. */
  static parse({ start, peaks_per_second: peaksPerSecond, channels }) {
    const waveform = new Waveform();
    waveform.#start = start;
    waveform.#peaksPerSecond = peaksPerSecond;
    waveform.#maxPeak = 255;
    for (const [channel, text] of channels) waveform.#peaksByChannel.set(channel, decodeBase64(text));
    return waveform;
  }

  /** Extends the downmix by the mono `samples`. `sampleRate` must be the same in every call. */
  appendSamples(samples, sampleRate) {
    const peaks = this.#peaksByChannel.get(null);
    for (const sample of samples) {
      const index = Math.floor((this.#sampleCount++ * this.#peaksPerSecond) / sampleRate);
      peaks[index] = Math.max(peaks[index] ?? 0, Math.abs(sample));
      this.#maxPeak = Math.max(this.#maxPeak, peaks[index]);
    }
  }

  /** Returns the peak, from 0 to 1, of each of `binCount` equal bins of a time range. */
  getPeaks(channel, start, seconds, binCount) {
    const peaks = this.#peaksByChannel.get(channel) ?? this.#peaksByChannel.get(null);
    const getBinEdge = (bin) => Math.floor((start - this.#start + (bin * seconds) / binCount) * this.#peaksPerSecond);
    return Float32Array.from({ length: binCount }, (_, bin) => {
      const startIndex = getBinEdge(bin);
      const endIndex = Math.max(startIndex + 1, getBinEdge(bin + 1));
      let peak = 0;
      for (let index = startIndex; index < endIndex; index++) peak = Math.max(peak, peaks[index] ?? 0);
      return peak / this.#maxPeak;
    });
  }
}

function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}
