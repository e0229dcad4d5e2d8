// Keyboard shortcuts, and guards against input that would label a segment before it is played.

/* global getElement, isDisabled */

const BUTTON_ID_BY_KEY = { "p": "replay", " ": "replay", "s": "skip", "u": "undo", "g": "guess" };
export const CLASS_KEYS = "1234567890abcdefhijklmnoqrtvwxyz"; // excludes the keys above

/** Sets the action of a button that changes the segment. */
export function bindAnswerButton(button, action) {
  button.onclick = ({ detail: clickCount }) => {
    // After a pointer click, Space or Enter must not repeat the action on the next segment.
    if (clickCount) document.activeElement.blur();
    if (clickCount <= 1 && !isDisabled(button)) action();
  };
}

export function handleKeyDown(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || event.defaultPrevented || event.target.id === "token") return;
  if (event.repeat) {
    if (event.key === "Enter") event.preventDefault(); // a focused button would be clicked repeatedly
    return;
  }
  if (event.key.length !== 1 || (event.key === " " && event.target.matches("button, select"))) return;
  // On a French layout, the number row types digits only with Shift.
  const digit = event.shiftKey ? undefined : event.code.match(/^Digit(\d)$/)?.[1];
  const key = digit ?? event.key.toLowerCase();
  const buttonId = BUTTON_ID_BY_KEY[key];
  const button = buttonId ? getElement(buttonId) : getElement("classes").children[CLASS_KEYS.indexOf(key)];
  if (!button) return;
  event.preventDefault();
  button.click();
}
