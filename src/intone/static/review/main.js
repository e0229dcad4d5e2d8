// The page of `intone review`: connects the filters, the list of calls and the open call.
// The URL's fragment holds the open call and the filters, so they survive a reload.

/* global CallDetails, CallFilters, CallList, allCalls, formatCount, formatDuration, getElement, review, showFacts */
"use strict";

const callDetails = new CallDetails();
const callFilters = new CallFilters(allCalls, () => {
  applyFilters();
  saveLocation();
});
const callList = new CallList((call) => {
  openCall(call);
  saveLocation();
  // On a narrow screen the call is below the list. On a wide one, its top may be scrolled away.
  const { top } = getElement("call").getBoundingClientRect();
  if (top < 0 || getElement("back").offsetParent) getElement("call").scrollIntoView();
});
let openedCall = null;

function applyFilters() {
  callList.showCalls(callFilters.filterCalls(allCalls), callFilters.searchWords);
}

function openCall(call) {
  getElement("call").hidden = !call;
  if (!call) return;
  callList.selectCall(call);
  if (call !== openedCall) callDetails.showCall(call);
  openedCall = call;
}

function saveLocation() {
  const parameters = callFilters.getParameters();
  if (openedCall) parameters.set("call", openedCall.id);
  history.replaceState(null, "", `#${parameters}`);
}

function restoreLocation() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  callFilters.setParameters(parameters);
  applyFilters();
  openCall(allCalls.find(({ id }) => id === parameters.get("call")) ?? allCalls[0]);
}

function showSummary() {
  const countCalls = (predicate) => allCalls.filter(predicate).length;
  const episodeCount = countCalls(({ episodes }) => episodes.length);
  const failedCount = countCalls(({ error }) => error);
  const silentCount = countCalls(({ error, episodes, candidate }) => !error && !episodes.length && !candidate);
  const scoredCount = allCalls.length - failedCount;
  document.title = `Calls ranked by ${review.emotion}`;
  getElement("title").textContent = document.title;
  getElement("summary").textContent =
    `${episodeCount.toLocaleString("en")} of ${formatCount(scoredCount, "call")} ${episodeCount === 1 ? "has" : "have"} `
    + `an episode: sustained ${review.emotion} that scores at least ${review.min_episode_score} out of 1.`;
  showFacts(getElement("totals"), [
    ["With an episode", episodeCount.toLocaleString("en")],
    ["No episode", (scoredCount - episodeCount - silentCount).toLocaleString("en")],
    ["No speech", silentCount && silentCount.toLocaleString("en")],
    ["Failed", failedCount && failedCount.toLocaleString("en")],
  ]);
  getElement("model-name").textContent = `Model: ${review.model.name}`;
  getElement("model").textContent = `Model: ${review.model.name}. ${review.model.terms}`;
}

/** Says which audio is inside the page, and which is copied next to it. */
function showContents() {
  const sentences = [];
  const embeddedCalls = allCalls.filter((call) => call.embedded_seconds.length);
  if (embeddedCalls.length) {
    const clipSeconds = embeddedCalls.flatMap((call) => call.embedded_seconds);
    const totalSeconds = clipSeconds.reduce((sum, seconds) => sum + seconds);
    sentences.push(
      `This page contains audio: ${formatCount(clipSeconds.length, "excerpt")} of the top `
      + `${formatCount(embeddedCalls.length, "call")}, ${formatDuration(totalSeconds)} in total. Anyone who has the page can play it.`);
  }
  const copyCount = new Set(allCalls.filter((call) => call.is_copy && call.url).map(({ url }) => url)).size;
  if (copyCount) sentences.push(`The playback directory next to this page holds the whole audio of ${formatCount(copyCount, "recording")}.`);
  getElement("contents").textContent = sentences.join(" ");
}

getElement("back").onclick = () => callList.focusSelectedCall();
window.onhashchange = restoreLocation;
showSummary();
showContents();
restoreLocation();
