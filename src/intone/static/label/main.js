// The page of `intone label`: shows one segment at a time, with one key per class.

/* global Player, createElement, formatTime, getElement, setDisabled, showError, showStatus */
import { CLASS_KEYS, bindAnswerButton, handleKeyDown } from "./input.js";
import { renderProgress } from "./progress.js";
import { fetchJson, sendRequest, setToken } from "./shared/api.js";

const STALE_ANSWER_STATUS = 410;

const player = new Player(getElement("player"));
let state = null;
let undoStack = []; // this tab's answers in the current session, as { id, description }
let loadedQuestionId = null; // the question whose audio is in the player
let isAutoplayBlocked = false;
// Input is ignored during a request; a second key press would label a segment before it is played.
let isRequestPending = false;

/**
 * Runs `change`, then loads and renders the state. That also follows a refused change, because
 * another tab, an edit of the table or a restart may have caused the refusal.
 */
async function updateSession(change = null, failurePrefix = "") {
  if (isRequestPending) return;
  isRequestPending = true;
  let changeError = null;
  try {
    await change?.();
  } catch (error) {
    changeError = error;
    showConfirmation("");
  }
  try {
    const newState = await fetchJson("v1/state");
    showStatus("");
    await renderState(newState);
  } catch (error) {
    const isUnauthorized = error.status === 401;
    getElement("unlock").hidden = !isUnauthorized;
    if (!isUnauthorized || getElement("token").value) showError(`Cannot load the session: ${error.message}.`);
  } finally {
    if (changeError) showError(`${failurePrefix}: ${changeError.message}.`);
    isRequestPending = false;
    if (state) renderControls();
  }
}

/** Labels the current segment. An empty `label` skips it. */
function submitLabel(label) {
  const query = new URLSearchParams({ id: state.question.id, label });
  const description = `segment ${state.answers + 1} as ${label || "skipped"}`;
  updateSession(async () => {
    const { id } = await fetchJson(`v1/answer?${query}`, { method: "POST" });
    setUndoStack([...undoStack, { id, description }]);
    showConfirmation(`Saved ${description}.`, { isSaved: true });
  }, "Not saved");
}

function undoLastAnswer() {
  const { id, description } = undoStack.at(-1);
  updateSession(async () => {
    try {
      await sendRequest(`v1/undo?id=${id}`, { method: "POST" });
    } catch (error) {
      if (error.status === STALE_ANSWER_STATUS) setUndoStack(undoStack.slice(0, -1));
      throw error;
    }
    setUndoStack(undoStack.slice(0, -1));
    showConfirmation(`Undid ${description}.`);
  }, `Cannot undo ${description}`);
}

/** Stores the stack per tab, so that it survives a reload. */
function setUndoStack(answers) {
  undoStack = answers;
  try {
    sessionStorage.setItem(state.session, JSON.stringify(answers));
  } catch {
    // The browser blocks storage; undo works until the page is reloaded.
  }
}

function readUndoStack(sessionId) {
  try {
    return JSON.parse(sessionStorage.getItem(sessionId)) ?? [];
  } catch {
    return [];
  }
}

function showConfirmation(message, { isSaved = false } = {}) {
  const confirmation = getElement("confirmation");
  confirmation.textContent = message;
  confirmation.classList.toggle("saved", isSaved);
}

async function renderState(newState) {
  const isNewSession = newState.session !== state?.session;
  state = newState;
  const { question, labels, counts } = state;
  if (isNewSession) {
    undoStack = readUndoStack(state.session);
    getElement("classes").replaceChildren(...labels.map(createClassButton));
    getElement("table").textContent = state.table;
    getElement("command").textContent = state.command;
  }
  getElement("unlock").hidden = true;
  getElement("session").hidden = false;
  getElement("classes").querySelectorAll(".count").forEach((counter, index) => {
    counter.textContent = counts[index];
  });
  getElement("adapt-requirement").hidden = counts.filter(Boolean).length >= 2;
  renderProgress(state);
  if (!question || question.id !== loadedQuestionId) await loadQuestion(question);

  const heading = getElement("segment");
  heading.textContent = question
    ? `Segment ${state.answers + 1}: ${(question.end - question.start).toFixed(1)} s at ${formatTime(question.start)}`
    : "All segments are done";
  heading.title = question?.file ?? ""; // only a tooltip, since file names often contain the label
  getElement("next-step").classList.toggle("finished", !question);
  if (!question) getElement("next-step").scrollIntoView({ block: "nearest" });
}

async function loadQuestion(question) {
  loadedQuestionId = null;
  getElement("guessed").textContent = "";
  player.clear(question ? "Loading…" : "No segment is left to play.");
  if (!question) return;
  try {
    const response = await sendRequest(`v1/audio?id=${question.id}`);
    await player.loadBlob(await response.blob());
  } catch (error) {
    player.clear("This segment cannot be played. Press P to retry, or S to skip it.");
    showError(`Cannot play this segment: ${error.message}.`);
    return;
  }
  loadedQuestionId = question.id;
  playSegment();
}

async function playSegment() {
  isAutoplayBlocked = false;
  try {
    await player.play(0);
  } catch (error) {
    // Browsers block autoplay until the user has interacted with the page.
    isAutoplayBlocked = error.name === "NotAllowedError";
  }
  renderPlaybackState();
}

function renderPlaybackState() {
  const indicator = getElement("playback");
  if (player.isPlaying) isAutoplayBlocked = false;
  indicator.classList.toggle("playing", player.isPlaying);
  if (player.isPlaying) indicator.textContent = "Playing";
  else indicator.textContent = isAutoplayBlocked ? "Press P to play" : "";
}

function renderControls() {
  const hasAudio = loadedQuestionId !== null;
  for (const button of getElement("classes").children) button.disabled = !hasAudio;
  for (const id of ["replay", "skip", "guess"]) getElement(id).disabled = !state.question;
  const undoButton = getElement("undo");
  setDisabled(undoButton, !undoStack.length);
  undoButton.title = undoStack.length ? `Undo ${undoStack.at(-1).description}` : "This tab has no answer to undo";
}

function createClassButton(label, index) {
  const key = CLASS_KEYS[index]?.toUpperCase();
  const button = createElement("button", { ariaKeyShortcuts: key },
    ...(key ? [createElement("kbd", {}, key)] : []),
    createElement("span", { dir: "auto" }, label),
    createElement("span", { className: "count muted", title: "Labels so far" }));
  button.style.setProperty("--color", state.colors[label]);
  bindAnswerButton(button, () => submitLabel(label));
  return button;
}

async function showPrediction() {
  const { id } = state.question;
  try {
    const { guess } = await fetchJson(`v1/guess?id=${id}`);
    if (id === state.question?.id) getElement("guessed").textContent = `The model's guess is ${guess}.`;
  } catch (error) {
    showError(`Cannot load the guess: ${error.message}.`);
  }
}

async function copyCommand() {
  getSelection().selectAllChildren(getElement("command"));
  try {
    await navigator.clipboard.writeText(state.command);
    getElement("copy-result").textContent = "Copied.";
  } catch {
    // The Clipboard API requires HTTPS or localhost.
    getElement("copy-result").textContent = "Selected; copy it manually.";
  }
}

player.addEventListener("change", renderPlaybackState);
getElement("replay").onclick = () => (loadedQuestionId ? playSegment() : updateSession());
bindAnswerButton(getElement("skip"), () => submitLabel(""));
bindAnswerButton(getElement("undo"), undoLastAnswer);
getElement("guess").onclick = showPrediction;
getElement("copy").onclick = copyCommand;
getElement("unlock").onsubmit = (event) => {
  event.preventDefault();
  setToken(getElement("token").value);
  updateSession();
};
document.onkeydown = (event) => {
  if (state) handleKeyDown(event);
};
updateSession();
