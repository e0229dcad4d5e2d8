// Downloads a result as JSON or CSV, and a microphone recording as WAV.

/* global createElement */

const OBJECT_URL_LIFETIME_MS = 60_000;
const FORMULA_PREFIX = /^\s*[=+\-@]|^[\t\r]/;

export function downloadJson(result) {
  downloadBlob(result.file, "json", new Blob([`${JSON.stringify(result)}\n`], { type: "application/json" }));
}

/** Downloads one row per segment. `model` is the response of GET /v1/model. */
export function downloadCsv(result, model) {
  const fields = ["channel", "speaker", "start", "end", "emotion", "confidence"];
  if (result.segments.some((segment) => "text" in segment)) fields.push("text");
  const header = [
    "file",
    ...fields,
    ...model.labels.map((label) => `score_${label}`),
    ...model.ratings.map((rating) => `rating_${rating}`),
    "model", "model_digest", "intone_version",
  ];
  const rows = result.segments.map((segment) => [
    result.file,
    ...fields.map((field) => segment[field]),
    ...model.labels.map((label) => segment.scores[label]),
    ...model.ratings.map((rating) => segment.ratings[rating]),
    model.name, model.digest, model.intone_version,
  ]);
  const lines = [header, ...rows].map((row) => `${row.map(formatCsvCell).join(",")}\n`);
  downloadBlob(result.file, "csv", new Blob(lines, { type: "text/csv" }));
}

function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A leading apostrophe stops a spreadsheet from evaluating the text as a formula.
  const text = FORMULA_PREFIX.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

/** Downloads `blob` under `recordingName`, with its extension replaced by `extension`. */
export function downloadBlob(recordingName, extension, blob) {
  const stem = recordingName.replace(/(.)\.[^.]*$/, "$1");
  const url = URL.createObjectURL(blob);
  createElement("a", { href: url, download: `${stem}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_LIFETIME_MS);
}
