// Formatting and aggregation of segments. A classic script; see dom.js.

"use strict";

/** Formats a time as m:ss.t, or as h:mm:ss.t from one hour on. */
function formatTime(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const secondsText = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  if (minutes < 60) return `${minutes}:${secondsText}`;
  const minutesText = String(minutes % 60).padStart(2, "0");
  return `${Math.floor(minutes / 60)}:${minutesText}:${secondsText}`;
}

/** Formats a time as `formatTime` does, to the nearest second. */
function formatDuration(seconds) {
  return formatTime(Math.round(seconds)).slice(0, -2);
}

function formatTimeRange({ start, end }) {
  return `${formatTime(start)}–${formatTime(end)}`;
}

function formatPercent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

/** Formats a rating with two decimals and a typographic minus sign, or null as a dash. */
function formatRating(value) {
  if (value === null) return "–";
  return (Math.round(100 * value) / 100 + 0).toFixed(2).replace("-", "−");
}

/** Formats a count with its noun, as in "1 call" and "1,000 calls". */
function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function capitalize(text) {
  return text.replace(/^./u, (character) => character.toUpperCase());
}

function clamp(value, minimum, maximum) {
  return Math.max(minimum, Math.min(value, maximum));
}

/** Formats the emotion and its confidence or, if there is no emotion, the ratings. */
function formatPrediction({ emotion, confidence, ratings = {} }) {
  if (emotion) return `${emotion} ${formatPercent(confidence)}`;
  return Object.entries(ratings).map(([name, value]) => `${name} ${formatRating(value)}`).join(", ");
}

/** Names a track, which is a (channel, speaker) pair. The name is empty if both are missing. */
function formatTrackName({ channel, speaker }) {
  const parts = [];
  if (Number.isInteger(channel)) parts.push(`channel ${channel}`);
  if (speaker) parts.push(speaker);
  return parts.join(", ");
}

/** Returns the highest-scoring emotion and its score; both are null if `scores` is empty. */
function getTopEmotion(scores) {
  const ranked = Object.entries(scores).sort((first, second) => second[1] - first[1]);
  const [emotion, confidence] = ranked[0] ?? [null, null];
  return { emotion, confidence };
}

function sumDurations(segments) {
  return segments.reduce((sum, { start, end }) => sum + end - start, 0);
}

/** Averages `field` ("scores" or "ratings") over `segments` by duration, as the server does. */
function averageSegments(segments, field) {
  const totalSeconds = sumDurations(segments);
  const names = Object.keys(segments[0]?.[field] ?? {});
  return Object.fromEntries(names.map((name) => {
    let weightedSum = 0;
    for (const segment of segments) weightedSum += segment[field][name] * (segment.end - segment.start);
    return [name, weightedSum / totalSeconds];
  }));
}

/** Returns one array of segments per track, sorted by track name. */
function groupByTrack(segments) {
  const groups = Map.groupBy(segments, formatTrackName);
  const names = [...groups.keys()].sort((first, second) => first.localeCompare(second, "en", { numeric: true }));
  return names.map((name) => groups.get(name));
}
