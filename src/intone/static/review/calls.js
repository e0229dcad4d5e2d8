// The calls of the review page, read from the JSON that reports/review_page.py writes.

/* global Waveform, formatTimeRange, getElement */
"use strict";

const review = readJsonElement("ranking");
const allCalls = review.calls.map(parseCall);
assignUniqueNames(allCalls);

function readJsonElement(id) {
  return JSON.parse(getElement(id).textContent);
}

function parseCall(record, index) {
  const directoryParts = record.file.split(/[\\/]/);
  const baseName = directoryParts.pop();
  // A call with speech but no episode has one weaker candidate.
  const isEpisode = ({ score }) => score >= review.min_episode_score;
  return {
    ...record,
    index,
    end: record.start + record.duration,
    baseName: baseName || record.file,
    directoryParts,
    columns: new Map(record.columns),
    episodes: record.episodes.filter(isEpisode),
    candidate: record.episodes.find((episode) => !isEpisode(episode)),
  };
}

/**
 * Gives each call a `qualifier` that tells it from calls with the same file name, and an `id`
 * that stays the same if the ranking changes.
 */
function assignUniqueNames(calls) {
  const countsById = new Map();
  for (const namesakes of Map.groupBy(calls, ({ baseName }) => baseName).values()) {
    const [{ directoryParts: firstParts }] = namesakes;
    const isShared = (part, depth) => namesakes.every(({ directoryParts }) => directoryParts[depth] === part);
    const firstDifference = firstParts.findIndex((part, depth) => !isShared(part, depth));
    const sharedDepth = firstDifference < 0 ? firstParts.length : firstDifference;
    const filesWithSpans = new Set(namesakes.filter(({ start }) => start > 0).map(({ file }) => file));
    for (const call of namesakes) {
      const range = filesWithSpans.has(call.file) ? formatTimeRange(call) : "";
      call.qualifier = [call.directoryParts.slice(sharedDepth).join("/"), range].filter(Boolean).join(" ");
      const id = `${call.file} ${range}`.trim().toWellFormed();
      const count = (countsById.get(id) ?? 0) + 1;
      countsById.set(id, count);
      call.id = count > 1 ? `${id} (${count})` : id;
      if (count > 1) call.qualifier = `${call.qualifier} (${count})`.trim();
    }
  }
}

/** Returns the call's segments, triage rows, waveform and clips; see `serialize_details`. */
function loadDetails(call) {
  const { segments, triage, waveform } = readJsonElement(`call-${call.index}`);
  const clips = call.url ? [{ url: call.url, start: 0, end: call.end }] : [];
  if (call.embedded_seconds.length) clips.push(...readJsonElement(`clips-${call.index}`));
  return { segments: segments.map(parseSegment), triage, waveform: waveform ? Waveform.parse(waveform) : null, clips };
}

function parseSegment([start, end, channel, speaker, emotionIndex, scorePercentages, ratingPercentages, text]) {
  const { labels, ratings: ratingNames } = review.model;
  const toFractions = (names, percentages) => Object.fromEntries(names.map((name, index) => [name, percentages[index] / 100]));
  const scores = toFractions(labels, scorePercentages);
  const emotion = labels[emotionIndex] ?? null;
  const confidence = emotion === null ? Math.max(...Object.values(scores)) : scores[emotion];
  return { start, end, channel, speaker, emotion, confidence, scores, ratings: toFractions(ratingNames, ratingPercentages), text };
}

/** Returns the non-empty texts of all the call's segments. They are parsed on the first use. */
function getSegmentTexts(call) {
  call.segmentTexts ??= readJsonElement(`call-${call.index}`).segments.map((row) => row.at(-1)).filter(Boolean);
  return call.segmentTexts;
}
