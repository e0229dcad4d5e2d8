// The review page's paginated table of calls.

/* global Table, createBar, createElement, createQuote, formatDuration, getElement, getSegmentTexts,
   isDisabled, normalizeText, review, setDisabled */
"use strict";

const CALLS_PER_PAGE = 50;

class CallList {
  #table = new Table("Calls");
  #onSelect;
  #calls = [];
  #searchWords = [];
  #rowsByCall = new Map();
  #pageIndex = 0;
  #selectedCall = null;

  /** `onSelect` is called with the call that the user opens. */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    getElement("no-calls").before(this.#table.root);
    this.#table.root.style.setProperty("--rank-digits", String(review.calls.length).length);
    for (const [id, offset] of [["previous", -1], ["next", 1]]) {
      getElement(id).onclick = ({ target }) => {
        if (!isDisabled(target)) this.#showPage(this.#pageIndex + offset);
      };
    }
  }

  /** Shows the first page of `calls`, each with a line of its transcript that has a search word. */
  showCalls(calls, searchWords) {
    this.#calls = calls;
    this.#searchWords = searchWords;
    this.#showPage(0);
  }

  /** Marks `call` as open, and shows its row if the filters include it. */
  selectCall(call) {
    this.#selectedCall = call;
    const index = this.#calls.indexOf(call);
    if (index >= 0 && !this.#rowsByCall.has(call)) this.#showPage(Math.floor(index / CALLS_PER_PAGE));
    this.#markSelectedRow();
    if (index >= 0) this.#table.revealRow(this.#rowsByCall.get(call));
  }

  focusSelectedCall() {
    (this.#rowsByCall.get(this.#selectedCall)?.querySelector("button") ?? getElement("search")).focus();
  }

  #markSelectedRow() {
    for (const [call, row] of this.#rowsByCall) row.ariaCurrent = call === this.#selectedCall ? "true" : null;
  }

  #showPage(pageIndex) {
    this.#pageIndex = pageIndex;
    const startIndex = pageIndex * CALLS_PER_PAGE;
    const pageCalls = this.#calls.slice(startIndex, startIndex + CALLS_PER_PAGE);
    const endIndex = startIndex + pageCalls.length;
    this.#table.reset([
      { title: "#", className: "rank", render: (call) => (call.error ? "" : call.index + 1) },
      { title: "Call", render: (call) => this.#renderName(call) },
      { title: "Score", className: "score", render: (call) => this.#renderScore(call) },
    ]);
    this.#rowsByCall = new Map(pageCalls.map((call) => [call, this.#table.addRow(call)]));
    this.#markSelectedRow();
    this.#table.ensureTabStop();

    const [first, last, total] = [startIndex + 1, endIndex, this.#calls.length].map((count) => count.toLocaleString("en"));
    getElement("count").textContent = pageCalls.length ? `${first}–${last} of ${total}` : "0 calls";
    this.#table.root.hidden = !pageCalls.length;
    getElement("no-calls").hidden = pageCalls.length > 0;
    getElement("no-calls").textContent = review.calls.length ? "No call matches the search and the filters." : "The review had no inputs.";
    for (const [id, isAtLimit] of [["previous", pageIndex === 0], ["next", endIndex >= this.#calls.length]]) {
      getElement(id).hidden = this.#calls.length <= CALLS_PER_PAGE;
      setDisabled(getElement(id), isAtLimit);
    }
  }

  #renderName(call) {
    const createLine = (...children) => createElement("div", { className: "line" }, ...children);
    const onclick = () => this.#onSelect(call);
    const cell = createElement("div", {}, createElement("button", { tabIndex: -1, title: call.file, onclick }, call.baseName));
    if (call.qualifier) cell.append(createLine(call.qualifier));
    const facts = [["Duration", call.error ? "" : formatDuration(call.duration)], ...call.columns];
    const values = facts.filter(([, value]) => value);
    cell.append(createLine(...values.map(([title, value]) => createElement("span", { title }, createElement("bdi", {}, value)))));
    const text = this.#findMatchingText(call) ?? call.episodes[0]?.text;
    if (text) cell.append(createLine(createQuote(text)));
    return cell;
  }

  #findMatchingText(call) {
    if (!this.#searchWords.length) return undefined;
    return getSegmentTexts(call).find((text) => this.#searchWords.some((word) => normalizeText(text).includes(word)));
  }

  #renderScore({ error, episodes: [episode], candidate }) {
    if (error) return createElement("span", { className: "failed" }, "failed");
    if (!episode) return createElement("span", { className: "muted" }, candidate ? "no episode" : "no speech");
    return createElement("div", {},
      createElement("b", {}, episode.score.toFixed(2)),
      createBar(episode.score, review.model.colors[review.emotion]));
  }
}
