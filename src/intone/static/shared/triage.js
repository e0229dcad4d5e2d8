// Each track's talk time, overlap and change in ratings. A classic script; see dom.js.

/* global Table, capitalize, createElement, formatDuration, formatPercent, formatRating, listTrackColumns */
"use strict";

class TriagePanel {
  root = createElement("section", { id: "triage", className: "card" });
  #table = new Table("Talk time and trend");
  #caption = createElement("p", { className: "caption" });
  #ratings;

  constructor({ ratings }) {
    this.#ratings = ratings;
    const header = createElement("div", { className: "card-header" }, createElement("h3", {}, "Talk time and trend"));
    this.root.append(header, this.#table.root, this.#caption);
  }

  /** Shows the rows of `summarize_tracks` in reports/speakers.py, or hides the panel if there are none. */
  showRows(rows) {
    this.root.hidden = !rows.length;
    if (!rows.length) return;
    const formatTalkTime = (row) => formatDuration(row.talk_seconds) + (rows.length > 1 ? ` (${formatPercent(row.talk_share)})` : "");
    const columns = [...listTrackColumns(rows), { title: "Talk time", render: formatTalkTime }];
    // Overlap can be measured only between channels.
    if (new Set(rows.map(({ channel }) => channel)).size > 1) {
      columns.push({ title: "Overlap", render: (row) => formatDuration(row.overlap_seconds) });
    }
    for (const name of this.#ratings) {
      const thirds = [`first_third_${name}`, `last_third_${name}`];
      columns.push({ title: capitalize(name), render: (row) => thirds.map((key) => formatRating(row[key])).join(" → ") });
    }
    this.#table.reset(columns);
    for (const row of rows) {
      // A narrow screen shows each title above its cell, in place of the header row.
      [...this.#table.addRow(row).cells].forEach((cell, index) => {
        cell.dataset.title = columns[index].title;
      });
    }
    const trendNote = this.#ratings.length ? " Arrows lead from the mean of the first third to that of the last; a dash is no speech." : "";
    this.#caption.textContent = `Nobody talks for ${formatDuration(rows[0].silence_seconds)}.${trendNote}`;
  }
}
