// The review page's open call: its facts, player, episodes and segments.

/* global Player, Table, Timeline, createBar, createElement, createSpanButton, formatDuration, getElement,
   listSpanColumns, loadDetails, review, setDisabled, showFacts, showStatus */
"use strict";

class CallDetails {
  #player = new Player(getElement("player"));
  #timeline = new Timeline(getElement("timeline"), this.#player, review.model);
  #episodeTable = new Table("Episodes");
  #color = review.model.colors[review.emotion];
  #call = null;
  #playableSpans = []; // the rows of the episode table, each with its `button`

  constructor() {
    getElement("episodes").append(this.#episodeTable.root);
    this.#player.addEventListener("clips", () => this.#updateButtons());
    this.#player.addEventListener("error", () => this.#explainMissingAudio());
  }

  showCall(call) {
    this.#call = call;
    getElement("name").textContent = call.baseName;
    getElement("directory").textContent = call.file.slice(0, -call.baseName.length);
    showFacts(getElement("facts"), [
      ["Rank", call.error ? "" : String(call.index + 1)],
      ["Duration", call.error ? "" : formatDuration(call.duration)],
      ...call.columns,
    ]);
    showStatus(call.error ? `Not scored: ${call.error}` : call.warnings.join("; "), { isError: Boolean(call.error) });
    if (!call.error) getElement("status").className = "notice warning";

    const hasSpeech = call.episodes.length > 0 || call.candidate !== undefined;
    getElement("player").hidden = Boolean(call.error);
    getElement("episodes").hidden = Boolean(call.error);
    getElement("timeline").hidden = !hasSpeech;
    this.#timeline.showRecording({ start: call.start, end: call.end, ...loadDetails(call) }, "");
    this.#showEpisodes(call);
    if (!call.url) this.#explainMissingAudio();
    if (call.episodes.length) this.#timeline.scrollToSpan(call.episodes[0]);
  }

  #showEpisodes({ episodes, candidate }) {
    const spans = candidate ? [candidate] : episodes;
    getElement("episodes-title").textContent = `${episodes.length ? "Episodes" : "No episode"} of ${review.emotion}`;
    const minimum = review.min_episode_score;
    let explanation = "";
    if (candidate) explanation = `No speaker reaches a score of ${minimum}. The closest segment is below.`;
    else if (!episodes.length) explanation = "No speech was detected in this recording.";
    getElement("no-episodes").textContent = explanation;

    const scoreColumn = { title: "Score", className: "emotion", render: (span) => this.#renderScore(span, !candidate) };
    this.#episodeTable.reset(listSpanColumns(spans, [scoreColumn]));
    this.#episodeTable.root.hidden = !spans.length;
    this.#playableSpans = spans.map((span) => {
      const button = createSpanButton(() => {
        this.#timeline.scrollToSpan(span);
        this.#player.toggleSpan(span, button);
      });
      return { ...span, button };
    });
    for (const span of this.#playableSpans) this.#episodeTable.addRow(span);
    this.#episodeTable.ensureTabStop();
    this.#updateButtons();
    for (const episode of episodes) {
      const outline = createElement("div", { className: "episode" });
      outline.style.setProperty("--color", this.#color);
      this.#player.lanes.positionBlock(outline, episode);
    }
  }

  #renderScore({ score }, isEpisode) {
    // Rounded down, so that a candidate never appears to reach the minimum.
    if (!isEpisode) return createElement("span", { className: "muted" }, (Math.floor(100 * score) / 100).toFixed(2));
    return createElement("div", { className: "episode-score" }, createElement("b", {}, score.toFixed(2)), createBar(score, this.#color));
  }

  #updateButtons() {
    for (const span of this.#playableSpans) setDisabled(span.button, !this.#player.canPlaySpan(span));
  }

  #explainMissingAudio() {
    const { url, is_copy: isCopy, file } = this.#call;
    let cause = `${file} has moved, or this browser does not support its format.`;
    if (!url) cause = "The recording could not be read again for playback, or is longer than 24 hours.";
    else if (isCopy) cause = "The playback directory is not next to this page, or this browser cannot play Opus audio.";
    const remedy = this.#player.hasAudio
      ? "Only the episodes that are embedded in this page can be played."
      : "A review with --embed-audio keeps the top episodes' audio inside the page.";
    this.#player.showMessage(url || this.#player.hasAudio ? `${cause} ${remedy}` : cause);
  }
}
