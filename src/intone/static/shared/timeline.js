// Shows a result's segments in the player's lanes, in a table and as scores. A classic script; see dom.js.

/* global ScorePanel, TIME_TOLERANCE_SECONDS, Table, TriagePanel, capitalize, createChip, createElement,
   createSpanButton, formatPercent, formatPrediction, formatRating, formatTimeRange, formatTrackName,
   groupByTrack, listSpanColumns, setDisabled */
"use strict";

const NO_EMOTION_COLOR = "#767676";
const FULL_WEIGHT_SECONDS = 2; // the peak search scales down the score of a shorter segment

class Timeline {
  #player;
  #model;
  #colors;
  #table = new Table("Segments");
  #filter = createElement("select", { id: "filter", ariaLabel: "Emotion filter" });
  #peakButton = createElement("button", { id: "peak" }, "Jump to peak");
  #emptyState = createElement("p", { className: "empty" });
  #scorePanel;
  #triagePanel;
  #entries = []; // {segment, button, block, row}
  #selectedEntry = null;
  #emptyMessage = "";

  /**
   * Builds the panels inside the element `root`.
   *
   * @param model {labels, ratings, colors}, where `colors` maps each label to a CSS color.
   */
  constructor(root, player, model) {
    this.#player = player;
    this.#model = model;
    this.#colors = new Map(Object.entries(model.colors));
    this.#scorePanel = new ScorePanel(model, () => this.#clearSelection());
    this.#triagePanel = new TriagePanel(model);
    this.#filter.append(new Option("All emotions", ""), ...model.labels.map((label) => new Option(label, label)));
    this.#filter.onchange = () => this.#applyFilter();
    this.#peakButton.onclick = () => this.#jumpToPeak();
    const header = createElement("div", { className: "card-header" },
      createElement("h3", {}, "Segments"),
      createElement("div", { className: "toolbar" }, this.#filter, this.#peakButton));
    const segmentCard = createElement("section", { id: "segments", className: "card" },
      header, this.#table.root, this.#emptyState);
    root.replaceChildren(
      createElement("div", { className: "columns" }, segmentCard, this.#scorePanel.root),
      this.#triagePanel.root);

    player.addEventListener("clips", () => this.#updateButtons());
    player.addEventListener("time", () => this.#markAudibleRows());
    document.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      player.pause();
      this.#clearSelection();
    });
  }

  /**
   * Replaces the content, and resets the filter.
   *
   * @param recording {start, end, segments, triage}, with the `waveform` and `clips` of `Player.load`.
   * @param emptyMessage Says why there are no segments, if there are none.
   */
  showRecording(recording, emptyMessage) {
    const { segments, triage = [] } = recording;
    const tracks = groupByTrack(segments).map(([firstSegment]) => firstSegment);
    this.#entries = [];
    this.#emptyMessage = emptyMessage;
    this.#filter.value = "";
    this.#table.reset(listSpanColumns(segments, this.#listPredictionColumns()));
    this.#player.load({ ...recording, tracks: tracks.length ? tracks : [{}] });
    this.updateSegments(segments);
    this.#triagePanel.showRows(triage);
    this.#clearSelection();
    this.#player.lanes.zoomToReadableScale();
  }

  /** Updates the rows in place, so that keyboard focus is preserved during live audio. */
  updateSegments(segments) {
    segments.forEach((segment, index) => {
      this.#entries[index] ??= this.#createEntry();
      const entry = this.#entries[index];
      if (entry.segment !== segment) this.#renderEntry(entry, segment);
      this.#player.lanes.positionBlock(entry.block, segment, this.#getColor(segment));
    });
    const segmentsByEmotion = Map.groupBy(segments, ({ emotion }) => emotion);
    for (const option of this.#filter.options) {
      const count = option.value ? segmentsByEmotion.get(option.value)?.length ?? 0 : segments.length;
      const text = `${option.value || "All emotions"} (${count})`;
      if (option.text !== text) option.text = text;
    }
    this.#filter.disabled = !segments.length || !this.#model.labels.length;
    this.#peakButton.disabled = this.#filter.disabled;
    if (!this.#selectedEntry) this.#scorePanel.showAverages(segments);
    this.#updateButtons();
    this.#applyFilter();
  }

  /** Scrolls both the lanes and the table to `span`. */
  scrollToSpan(span) {
    this.#player.lanes.zoomToReadableScale();
    this.#player.lanes.scrollToSpan(span);
    const trackName = formatTrackName(span);
    const firstEntry = this.#entries.find(({ segment, row }) =>
      !row.hidden && formatTrackName(segment) === trackName && segment.end > span.start + TIME_TOLERANCE_SECONDS);
    if (firstEntry) this.#table.revealRow(firstEntry.row);
  }

  #getColor({ emotion }) {
    return this.#colors.get(emotion) ?? NO_EMOTION_COLOR;
  }

  #listPredictionColumns() {
    const { labels, ratings } = this.#model;
    const ratingColumns = ratings.map((name) => ({
      title: capitalize(name),
      className: labels.length ? "number optional" : "number",
      render: (segment) => formatRating(segment.ratings[name]),
    }));
    if (!labels.length) return ratingColumns;
    return [
      { title: "Emotion", className: "emotion", render: (segment) => createChip(segment.emotion ?? "uncertain", this.#getColor(segment)) },
      { title: "Score", className: "number", render: ({ confidence }) => formatPercent(confidence) },
      ...ratingColumns,
    ];
  }

  #createEntry() {
    const entry = { segment: null, row: null };
    const handleClick = () => {
      this.#selectEntry(entry);
      this.#player.toggleSpan(entry.segment, entry.button);
    };
    entry.button = createSpanButton(handleClick);
    // The table is the keyboard equivalent of the lanes, so blocks never enter the tab order.
    entry.block = createElement("button", { tabIndex: -1, onclick: handleClick });
    return entry;
  }

  #renderEntry(entry, segment) {
    const { block, button } = entry;
    entry.segment = segment;
    if (entry.row) this.#table.renderRow(entry.row, { ...segment, button });
    else entry.row = this.#table.addRow({ ...segment, button });
    block.title = `${formatTimeRange(segment)} ${formatPrediction(segment)}`;
    block.ariaLabel = block.title;
    block.replaceChildren(createElement("span", {}, segment.emotion ?? ""));
    block.style.setProperty("--color", this.#getColor(segment));
  }

  #updateButtons() {
    for (const { segment, button } of this.#entries) setDisabled(button, !this.#player.canPlaySpan(segment));
  }

  #markAudibleRows() {
    const { time, isPlaying } = this.#player;
    for (const entry of this.#entries) {
      const isAudible = isPlaying && entry.segment.start <= time && time < entry.segment.end;
      if (isAudible === Boolean(entry.isAudible)) continue;
      entry.isAudible = isAudible;
      entry.row.classList.toggle("audible", isAudible);
    }
  }

  #applyFilter() {
    const emotion = this.#filter.value;
    for (const entry of this.#entries) {
      const isExcluded = emotion !== "" && entry.segment.emotion !== emotion;
      entry.row.hidden = isExcluded;
      entry.block.classList.toggle("dim", isExcluded);
    }
    this.#renderEmptyState();
    this.#table.ensureTabStop();
    this.#player.drawBlocks();
  }

  #renderEmptyState() {
    const emotion = this.#filter.value;
    const isEmpty = this.#entries.every(({ row }) => row.hidden);
    this.#table.root.hidden = isEmpty;
    this.#emptyState.hidden = !isEmpty;
    this.#emptyState.textContent = this.#entries.length
      ? `No segment has ${emotion} as its top emotion. Jump to peak finds its highest score.`
      : this.#emptyMessage;
  }

  /** Selects the strongest segment of the filter's emotion, or of any emotion except neutral. */
  #jumpToPeak() {
    const labels = this.#filter.value ? [this.#filter.value] : this.#model.labels.filter((label) => label !== "neutral");
    const computeWeightedScore = ({ segment }) => {
      const topScore = Math.max(0, ...labels.map((label) => segment.scores[label]));
      return topScore * Math.min(1, (segment.end - segment.start) / FULL_WEIGHT_SECONDS);
    };
    const peakEntry = this.#entries.reduce(
      (best, entry) => (computeWeightedScore(entry) > computeWeightedScore(best) ? entry : best));
    this.#player.lanes.zoomToReadableScale();
    this.#player.seek(peakEntry.segment.start);
    this.#selectEntry(peakEntry);
    peakEntry.button.focus();
  }

  #selectEntry(entry) {
    this.#highlightEntry(entry);
    entry.row.hidden = false;
    this.#renderEmptyState();
    this.#table.revealRow(entry.row);
    this.#player.lanes.scrollToSpan(entry.segment);
    this.#scorePanel.showSegment(entry.segment);
  }

  #clearSelection() {
    // The panel's button is about to be hidden, which would lose the focus.
    if (this.#scorePanel.root.contains(document.activeElement)) this.#selectedEntry?.button.focus();
    this.#highlightEntry(null);
    this.#scorePanel.showAverages(this.#entries.map(({ segment }) => segment));
  }

  #highlightEntry(entry) {
    for (const [target, ariaCurrent] of [[this.#selectedEntry, null], [entry, "true"]]) {
      if (!target) continue;
      target.row.ariaCurrent = ariaCurrent;
      target.block.ariaCurrent = ariaCurrent;
    }
    this.#selectedEntry = entry;
  }
}
