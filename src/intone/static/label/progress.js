// The progress card: the label counts, and the held-out score with its history.

/* global formatPercent, getElement, showFacts */

const CHART_WIDTH = 300; // as the viewBox of #history
const CHART_HEIGHT = 100;
const CHART_MARGIN = 2;

const scoreHistory = []; // indexed by answer count; sparse before this page load

export function renderProgress({ score, answers: answerCount, skipped: skippedCount, left: remainingCount }) {
  renderFacts("counts", { Labeled: answerCount - skippedCount, Skipped: skippedCount, Remaining: remainingCount });
  getElement("no-score").hidden = Boolean(score);
  getElement("score").hidden = getElement("method").hidden = !score;

  scoreHistory.length = answerCount; // discards the scores of undone answers
  scoreHistory[answerCount] = score;
  const scores = score ? scoreHistory.filter(Boolean) : [];
  const hasChart = scores.length >= 2;
  getElement("history").toggleAttribute("hidden", !hasChart);
  if (!score) return;

  renderFacts("score", {
    "Before": formatPercent(score.before.ua),
    "With your labels": formatPercent(score.after.ua),
  });
  if (hasChart) renderScoreChart(scores);
  getElement("method").textContent =
    (hasChart ? "The chart spans 0 to 100%, and its dashed line is the model without your labels. " : "")
    + `The score is the mean recall of ${score.classes.join(", ")} on ${score.clips} randomly sampled segments. `
    + `Protocol: ${score.protocol}. The score is noisy on few segments; intone adapt reports its confidence interval.`;
}

function renderFacts(listId, valuesByName) {
  showFacts(getElement(listId), Object.entries(valuesByName).map(([name, value]) => [name, String(value)]));
}

function renderScoreChart(scores) {
  for (const series of ["before", "after"]) {
    const points = scores.map((score, index) => {
      const x = (CHART_WIDTH * index) / (scores.length - 1);
      const y = CHART_MARGIN + (CHART_HEIGHT - 2 * CHART_MARGIN) * (1 - score[series].ua);
      return `${x},${y}`;
    });
    getElement("history").querySelector(`.${series}`).setAttribute("points", points.join(" "));
  }
}
