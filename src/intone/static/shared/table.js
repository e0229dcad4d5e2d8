// Data tables whose rows are activated by a click or from the keyboard. A classic script; see dom.js.
//
// A column is {title, className, render}. `render(item)` returns the content of the item's cell.

/* global createElement, createIconButton, createQuote, formatTime, formatTimeRange, formatTrackName */
"use strict";

const VISIBLE_BUTTON_SELECTOR = "tr:not([hidden]) button";

class Table {
  root = createElement("div", { className: "table", tabIndex: -1 });
  #head = createElement("thead");
  #body = createElement("tbody");
  #columns = [];
  #tabStop = null;

  /** The table is one tab stop, and the arrow keys move between its rows' buttons. */
  constructor(label) {
    this.root.append(createElement("table", { ariaLabel: label }, this.#head, this.#body));
    this.#body.addEventListener("focusin", ({ target }) => this.#setTabStop(target));
    this.#body.onkeydown = (event) => this.#handleArrowKey(event);
    this.#body.onclick = ({ target }) => {
      const isSelectingText = getSelection().type === "Range" && getSelection().containsNode(target, true);
      if (target.closest("button") || isSelectingText) return;
      const button = target.closest("tr")?.querySelector("button");
      button?.focus({ preventScroll: true });
      button?.click();
    };
  }

  /** Replaces the columns, and removes every row. */
  reset(columns) {
    this.#columns = columns;
    const headers = columns.map(({ title, className = "" }) => createElement("th", { scope: "col", className }, title));
    this.#head.replaceChildren(createElement("tr", {}, ...headers));
    this.#body.replaceChildren();
    this.root.scrollTop = 0;
  }

  /** Appends a row for `item`, and returns it. */
  addRow(item) {
    const row = createElement("tr", {}, ...this.#columns.map(({ className = "" }) => createElement("td", { className })));
    this.renderRow(row, item);
    this.#body.append(row);
    return row;
  }

  /** Updates the cells of `row`. A cell that gets the same element again keeps the focus. */
  renderRow(row, item) {
    this.#columns.forEach(({ render }, index) => {
      const content = render(item) ?? "";
      if (row.cells[index].firstChild !== content) row.cells[index].replaceChildren(content);
    });
  }

  /** Makes the first visible row the tab stop, unless a visible row already is. */
  ensureTabStop() {
    if (this.#tabStop?.isConnected && !this.#tabStop.closest("tr").hidden) return;
    this.#setTabStop(this.#body.querySelector(VISIBLE_BUTTON_SELECTOR));
  }

  /** Makes `row` the tab stop, and scrolls the table (but not the page) to it. */
  revealRow(row) {
    this.#setTabStop(row.querySelector("button"));
    const { top, bottom } = row.getBoundingClientRect();
    const visibleTop = this.root.getBoundingClientRect().top + this.#head.offsetHeight;
    if (top < visibleTop || bottom > this.root.getBoundingClientRect().bottom) this.root.scrollTop += top - visibleTop;
  }

  #setTabStop(button) {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    if (button) button.tabIndex = 0;
    this.#tabStop = button;
  }

  #handleArrowKey(event) {
    const buttons = [...this.#body.querySelectorAll(VISIBLE_BUTTON_SELECTOR)];
    const index = buttons.indexOf(event.target);
    const indexByKey = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: buttons.length - 1 };
    if (!(event.key in indexByKey)) return;
    event.preventDefault();
    buttons[indexByKey[event.key]]?.focus();
  }
}

/** Creates the button that plays a row's span; see `Player.toggleSpan`. */
function createSpanButton(onclick) {
  return Object.assign(createIconButton("play-span quiet", "Play", onclick), { tabIndex: -1, ariaPressed: "false" });
}

/** Returns the Speaker and Channel columns, each only if one of `spans` has a value for it. */
function listTrackColumns(spans) {
  const columns = [];
  if (spans.some(({ speaker }) => speaker)) {
    columns.push({ title: "Speaker", className: "name", render: ({ speaker }) => speaker });
  }
  if (spans.some(({ channel }) => Number.isInteger(channel))) {
    columns.push({ title: "Channel", className: "channel", render: ({ channel }) => channel ?? "all" });
  }
  return columns;
}

/**
 * Returns the columns of a table of playable spans: the button, the times, the track,
 * `valueColumns` and any text. Each item must be a span with a `button`.
 */
function listSpanColumns(spans, valueColumns) {
  const renderButton = (span) => {
    span.button.ariaLabel = `Play ${formatTimeRange(span)} ${formatTrackName(span)}`.trim();
    return span.button;
  };
  const columns = [
    { title: createElement("span", { className: "visually-hidden" }, "Play"), className: "action", render: renderButton },
    { title: "Start", className: "time", render: ({ start }) => formatTime(start) },
    { title: "End", className: "time optional", render: ({ end }) => formatTime(end) },
    ...listTrackColumns(spans),
    ...valueColumns,
  ];
  if (spans.some(({ text }) => text)) {
    columns.push({ title: "Text", className: "text", render: ({ text }) => createQuote(text) });
  }
  return columns;
}
