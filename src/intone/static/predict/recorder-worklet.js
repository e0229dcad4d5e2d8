// Runs on the audio thread, and posts blocks of microphone samples to the main thread.

const BLOCKS_PER_SECOND = 25; // approximate: a block is a whole number of render quanta
const RENDER_QUANTUM_SAMPLES = 128;
const QUANTA_PER_BLOCK = Math.ceil(sampleRate / BLOCKS_PER_SECOND / RENDER_QUANTUM_SAMPLES);

class RecorderProcessor extends AudioWorkletProcessor {
  #block = new Float32Array(QUANTA_PER_BLOCK * RENDER_QUANTUM_SAMPLES);
  #sampleCount = 0;

  process(inputs) {
    const samples = inputs[0][0]; // the first channel of the first input
    if (samples) {
      this.#block.set(samples, this.#sampleCount);
      this.#sampleCount += samples.length;
    }
    if (this.#sampleCount === this.#block.length) {
      this.port.postMessage(this.#block.slice());
      this.#sampleCount = 0;
    }
    return true;
  }
}

registerProcessor("recorder", RecorderProcessor);
