// Bar charts of class scores, with the ratings. A classic script; see dom.js.

/* global averageSegments, createBar, createElement, formatPercent, formatRating, formatTimeRange,
   formatTrackName, groupByTrack */
"use strict";

/** Creates one bar per label of `model`, and one number per rating. Missing scores are 0. */
function createScoreChart(model, { scores, ratings = {} }) {
  const grid = createElement("div", { className: "scores" });
  const topScore = Math.max(...Object.values(scores));
  for (const label of model.labels) {
    const score = Object.hasOwn(scores, label) ? scores[label] : 0;
    const className = score === topScore ? "top" : "";
    grid.append(
      createElement("span", { className }, label),
      createBar(score, model.colors[label]),
      createElement("span", { className: `number ${className}` }, formatPercent(score)));
  }
  const ratingItems = Object.entries(ratings).map(([name, value]) =>
    createElement("span", {}, `${name} `, createElement("b", {}, formatRating(value))));
  if (ratingItems.length) grid.append(createElement("div", { className: "ratings" }, ...ratingItems));
  return grid;
}

class ScorePanel {
  root = createElement("section", { id: "scores", className: "card" });
  #model;
  #charts = createElement("div", { className: "charts" });
  #overallButton = createElement("button", { className: "quiet" }, "Show overall");

  /** `onShowOverall` is called when the user leaves a segment's scores. */
  constructor(model, onShowOverall) {
    this.#model = model;
    this.#overallButton.onclick = onShowOverall;
    this.root.append(
      createElement("div", { className: "card-header" }, createElement("h3", {}, "Scores"), this.#overallButton),
      this.#charts);
  }

  showSegment(segment) {
    this.#overallButton.hidden = false;
    this.#charts.replaceChildren(this.#createChart(`Segment ${formatTimeRange(segment)}`, segment));
  }

  /** Shows each track's mean over `segments`. */
  showAverages(segments) {
    this.#overallButton.hidden = true;
    this.#charts.replaceChildren(...groupByTrack(segments).map((trackSegments) =>
      this.#createChart(formatTrackName(trackSegments[0]) || "Overall", {
        scores: averageSegments(trackSegments, "scores"),
        ratings: averageSegments(trackSegments, "ratings"),
      })));
    if (!segments.length) this.#charts.append(createElement("p", { className: "empty" }, "There is no speech to score."));
  }

  #createChart(title, prediction) {
    return createElement("div", {}, createElement("h4", {}, title), createScoreChart(this.#model, prediction));
  }
}
