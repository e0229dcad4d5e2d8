// Usage: node run_onnx.mjs WAVEFORM.f32 MODEL.onnx...
// Prints each model's outputs in ONNX Runtime Web, as JSON.
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
const [waveformPath, ...modelPaths] = process.argv.slice(2);
const samples = new Float32Array(new Uint8Array(await readFile(waveformPath)).buffer);
const results = [];
for (const path of modelPaths) {
  const session = await ort.InferenceSession.create(await readFile(path));
  const waveform = new ort.Tensor("float32", samples, [1, samples.length]);
  const outputs = Object.entries(await session.run({ waveform }));
  results.push(Object.fromEntries(outputs.map(([name, tensor]) => [name, [...tensor.data]])));
  await session.release();
}
console.log(JSON.stringify(results));
