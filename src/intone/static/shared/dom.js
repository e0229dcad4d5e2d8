// DOM helpers for all pages. File names, labels and transcripts are only ever inserted as text.
//
// The files in this directory, except api.js, are classic scripts that define globals, not
// modules: the review page inlines them, because a page on file:// cannot import modules.

"use strict";

function getElement(id) {
  return document.getElementById(id);
}

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Creates a button that shows only the icon `iconName` of style.css. */
function createIconButton(iconName, label, onclick = null) {
  return createElement("button", { className: `icon ${iconName}`, ariaLabel: label, title: label, onclick });
}

/** Creates a quotation, isolated so that right-to-left text cannot reorder its neighbors. */
function createQuote(text) {
  return text ? createElement("q", { dir: "auto" }, text) : "";
}

/** Creates `text` with a leading dot in the CSS color `color`. */
function createChip(text, color) {
  const chip = createElement("span", { className: "chip" }, text);
  chip.style.setProperty("--color", color);
  return chip;
}

/** Creates a horizontal bar that is filled to `fraction`, from 0 to 1. */
function createBar(fraction, color) {
  const fill = createElement("div");
  fill.style.setProperty("--color", color);
  fill.style.width = `${100 * fraction}%`;
  return createElement("div", { className: "bar" }, fill);
}

/** Fills the `dl` element `list` with [term, value] pairs, except those with an empty value. */
function showFacts(list, facts) {
  list.replaceChildren(...facts.filter(([, value]) => value).map(([term, value]) => createElement("div", {},
    createElement("dt", { dir: "auto" }, term),
    createElement("dd", {}, createElement("bdi", {}, value)))));
}

/**
 * Disables `control` but keeps it focusable, so that it does not lose the keyboard focus when its
 * own action disables it. Its click handler must check `isDisabled`.
 */
function setDisabled(control, disabled) {
  control.ariaDisabled = String(disabled);
}

function isDisabled(control) {
  return control.ariaDisabled === "true";
}

function showStatus(message, { isError = false } = {}) {
  const status = getElement("status");
  status.textContent = message;
  status.className = isError ? "notice error" : "";
}

function showError(message) {
  showStatus(message, { isError: true });
}
