// The review page's search field and filters.

/* global createElement, getElement, getSegmentTexts, isDisabled, setDisabled */
"use strict";

const MAX_LISTED_VALUES = 200; // a column with more distinct values gets a text field, not a list
const COLUMN_PARAMETER_PREFIX = "column:";

/** Normalizes case and removes accents, whether they are precomposed or combining. */
function normalizeText(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toUpperCase();
}

class CallFilters {
  #search = getElement("search");
  #episodesOnly = getElement("episodes-only");
  #clearButton = getElement("clear-filters");
  #controlsByColumn = new Map();

  /** `onChange` is called after the user changes a filter. */
  constructor(calls, onChange) {
    for (const column of new Set(calls.flatMap(({ columns }) => [...columns.keys()]))) {
      const callsByValue = Map.groupBy(calls, ({ columns }) => columns.get(column) ?? "");
      if (callsByValue.size > 1) this.#controlsByColumn.set(column, this.#createControl(column, callsByValue));
    }
    getElement("column-filters").append(...this.#controlsByColumn.values());
    const episodeCount = calls.filter(({ episodes }) => episodes.length).length;
    this.#episodesOnly.disabled = episodeCount === 0 || episodeCount === calls.length;
    this.#search.closest("search").oninput = () => {
      this.#renderState();
      onChange();
    };
    this.#clearButton.onclick = () => {
      if (isDisabled(this.#clearButton)) return;
      this.setParameters(new URLSearchParams());
      onChange();
    };
  }

  get searchWords() {
    return normalizeText(this.#search.value).split(/\s+/).filter(Boolean);
  }

  /** Returns the active filters as URL parameters. */
  getParameters() {
    const entries = [...this.#controlsByColumn].map(([column, { value }]) => [COLUMN_PARAMETER_PREFIX + column, value]);
    entries.push(["search", this.#search.value], ["episodes", this.#episodesOnly.checked ? "1" : ""]);
    return new URLSearchParams(entries.filter(([, value]) => value));
  }

  setParameters(parameters) {
    this.#search.value = parameters.get("search") ?? "";
    this.#episodesOnly.checked = parameters.has("episodes") && !this.#episodesOnly.disabled;
    for (const [column, control] of this.#controlsByColumn) {
      control.value = parameters.get(COLUMN_PARAMETER_PREFIX + column) ?? "";
      if (control.selectedIndex < 0) control.value = ""; // a value from an earlier report
    }
    this.#renderState();
  }

  /** Returns the calls that pass every filter, and contain every search word in any order. */
  filterCalls(calls) {
    const { searchWords } = this;
    const activeControls = [...this.#controlsByColumn].filter(([, { value }]) => value);
    return calls.filter((call) =>
      (!this.#episodesOnly.checked || call.episodes.length)
      && activeControls.every(([column, control]) => this.#matchesControl(call.columns.get(column) ?? "", control))
      && searchWords.every((word) => this.#getSearchText(call).includes(word)));
  }

  #getSearchText(call) {
    call.searchText ??= normalizeText([call.file, ...call.columns.values(), ...getSegmentTexts(call)].join("\n"));
    return call.searchText;
  }

  #matchesControl(cell, control) {
    if (control instanceof HTMLSelectElement) return control.value === JSON.stringify(cell);
    return normalizeText(cell).includes(normalizeText(control.value.trim()));
  }

  #createControl(column, callsByValue) {
    const ariaLabel = `Filter by ${column}`;
    if (callsByValue.size > MAX_LISTED_VALUES) return createElement("input", { type: "search", ariaLabel, placeholder: column });
    const values = [...callsByValue.keys()].sort(new Intl.Collator(undefined, { numeric: true }).compare);
    // Values are quoted, so that an empty cell differs from no filter.
    const options = values.map((value) =>
      new Option(`${value || "empty"} (${callsByValue.get(value).length})`, JSON.stringify(value)));
    return createElement("select", { ariaLabel, title: column }, new Option(`${column}: all`, ""), ...options);
  }

  #renderState() {
    for (const control of this.#controlsByColumn.values()) control.classList.toggle("active", control.value !== "");
    setDisabled(this.#clearButton, this.getParameters().size === 0);
  }
}
