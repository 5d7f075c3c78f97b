// Playback, navigation and input.

const MIN_VISIBLE_SECONDS = 1;
const ERROR_CONTEXT_SECONDS = 1;
const MIN_ERROR_VIEW_SECONDS = 20;
const SEEK_SECONDS = 5;
const MAX_DEFAULT_SPEAKER_ROWS = 36;
const DRAG_THRESHOLD_PIXELS = 4;

const audio = getElement("audio");
const partUrls = [...document.querySelectorAll(".audio-part")].map(({ textContent }) =>
  URL.createObjectURL(new Blob([decodeBase64(textContent)], { type: "audio/ogg" })),
);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
let partIndex = -1; // the part that `audio` has loaded
let pauseTime = Infinity; // playback of an error pauses after it
let matrixSegment = null;
let drag = null;
let animationFrame = 0;

function redraw() {
  drawTimeline(listErrors()[state.errorIndex]);
  renderPlayhead();
}

function renderPlayhead() {
  const playhead = getElement("playhead");
  playhead.hidden = state.time < state.start || state.time > state.end;
  playhead.style.left = `${timeToX(state.time)}px`;
  playhead.style.top = `${OVERVIEW_HEIGHT}px`;
  getElement("time").textContent = `${formatTime(state.time)} / ${formatTime(data.end)}`;
  const error = listErrors()[state.errorIndex];
  const isAtError = error && Math.abs(state.time - error.start) <= 2 * ERROR_CONTEXT_SECONDS;
  const segment = findSegment(isAtError ? (error.start + error.end) / 2 : state.time);
  if (segment !== matrixSegment) renderMatrix((matrixSegment = segment));
}

function setView(start, seconds = state.end - state.start) {
  const length = Math.min(seconds, data.end - data.start);
  state.start = clamp(start, data.start, data.end - length);
  state.end = state.start + length;
  redraw();
}

function zoomView(factor, anchor = clamp(state.time, state.start, state.end)) {
  const length = state.end - state.start;
  const newLength = Math.max(length / factor, MIN_VISIBLE_SECONDS);
  setView(anchor - ((anchor - state.start) * newLength) / length, newLength);
}

// `offset` is in seconds from the start of the first part.
function seekAudio(offset) {
  if (!partUrls.length) return;
  const index = Math.min(Math.floor(offset / data.partSeconds), partUrls.length - 1);
  if (index !== partIndex) {
    const wasPlaying = !audio.paused;
    partIndex = index;
    audio.src = partUrls[index];
    if (wasPlaying) startPlayback();
  }
  audio.currentTime = offset - index * data.partSeconds;
}

function seekTo(time) {
  state.time = clamp(time, data.start, data.end);
  pauseTime = Infinity;
  seekAudio(state.time - data.start);
  if (state.time < state.start || state.time > state.end) {
    setView(state.time - (state.end - state.start) / 2);
  }
  renderPlayhead();
}

function startPlayback() {
  // A pause rejects a pending request, and the `error` event reports every other failure.
  if (audio.src) audio.play().catch(() => {});
}

function togglePlayback() {
  pauseTime = Infinity;
  if (audio.ended) seekAudio(0);
  if (audio.paused) startPlayback();
  else audio.pause();
}

function followPlayback() {
  const wasVisible = state.time >= state.start && state.time <= state.end;
  state.time = data.start + partIndex * data.partSeconds + audio.currentTime;
  if (state.time >= pauseTime) audio.pause();
  else if (wasVisible && state.time > state.end && !drag) setView(state.time);
  renderPlayhead();
  cancelAnimationFrame(animationFrame);
  if (!audio.paused) animationFrame = requestAnimationFrame(followPlayback);
}

function selectError(index) {
  const errors = listErrors();
  if (!errors.length) return;
  state.errorIndex = clamp(index, 0, errors.length - 1);
  const { start, end } = errors[state.errorIndex];
  const length = Math.max(2 * (end - start), MIN_ERROR_VIEW_SECONDS);
  setView((start + end - length) / 2, length);
  seekTo(start - ERROR_CONTEXT_SECONDS);
  pauseTime = end + ERROR_CONTEXT_SECONDS;
  renderErrors();
  startPlayback();
}

function selectSystem(system) {
  state.system = system;
  state.errorIndex = -1;
  renderSystems();
  renderErrors();
  redraw();
}

function findTrack(y) {
  return state.tracks.find(({ top, bottom }) => top <= y && y < bottom);
}

function handleClick({ offsetX, offsetY }) {
  const system = findTrack(offsetY)?.system;
  if (system?.errors && system !== state.system) selectSystem(system);
  if (offsetX < LABEL_WIDTH) return;
  seekTo(xToTime(offsetX, offsetY < OVERVIEW_HEIGHT ? data : state));
  startPlayback();
}

function describePoint({ offsetX, offsetY }) {
  const track = findTrack(offsetY);
  const row = track?.rows[Math.floor((offsetY - track.top - TITLE_HEIGHT) / ROW_HEIGHT)];
  if (offsetX < LABEL_WIDTH) return row?.label ?? "";
  const time = xToTime(offsetX);
  const turn = row?.turns.find(({ start, end }) => start <= time && time < end);
  return turn ? `${turn.speaker.label}: ${formatTime(turn.start)} to ${formatTime(turn.end)}` : "";
}

function resizeTimeline() {
  layOutTracks();
  redraw();
}

const keyActions = {
  " ": togglePlayback,
  n: () => selectError(state.errorIndex + 1),
  p: () => selectError(state.errorIndex - 1),
  r: () => selectError(state.errorIndex),
  s: () => selectSystem(data.systems[data.systems.indexOf(state.system) + 1] ?? data.systems[0]),
  ArrowLeft: () => seekTo(state.time - SEEK_SECONDS),
  ArrowRight: () => seekTo(state.time + SEEK_SECONDS),
  "+": () => zoomView(2),
  "=": () => zoomView(2),
  "-": () => zoomView(0.5),
  0: () => setView(data.start, Infinity),
};
const keyByButton = {
  play: " ",
  "next-error": "n",
  "previous-error": "p",
  "zoom-in": "+",
  "zoom-out": "-",
  "zoom-reset": "0",
};
for (const [id, key] of Object.entries(keyByButton)) getElement(id).onclick = keyActions[key];

addEventListener("keydown", (event) => {
  const action = keyActions[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === " " && event.target.matches("input, select")) return;
  event.preventDefault();
  action();
});
canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  drag = { x: event.offsetX, y: event.offsetY, start: state.start, hasMoved: false };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  canvas.title = describePoint(event);
  if (!drag) return;
  const distance = event.offsetX - drag.x;
  drag.hasMoved ||= Math.abs(distance) > DRAG_THRESHOLD_PIXELS;
  const seconds = drag.y < OVERVIEW_HEIGHT ? data.end - data.start : state.start - state.end;
  if (drag.hasMoved) setView(drag.start + (distance / getPlotWidth()) * seconds);
};
canvas.onpointerup = (event) => {
  if (drag && !drag.hasMoved) handleClick(event);
  drag = null;
};
canvas.onpointercancel = () => (drag = null);
canvas.addEventListener("wheel", (event) => {
  const isZoom = event.ctrlKey || event.metaKey;
  if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
  event.preventDefault();
  if (isZoom) zoomView(Math.exp(-clamp(event.deltaY, -50, 50) / 100), xToTime(event.offsetX));
  else setView(xToTime(LABEL_WIDTH + event.deltaX));
});
getElement("speed").onchange = (event) => {
  // Loading a part resets the rate to its default.
  audio.playbackRate = audio.defaultPlaybackRate = Number(event.target.value);
};
getElement("error-type").onchange = () => selectSystem(state.system);
getElement("speaker-rows").onchange = resizeTimeline;

audio.onplay = audio.onpause = () => {
  getElement("play").textContent = audio.paused ? "Play" : "Pause";
  followPlayback();
};
audio.onerror = () => {
  getElement("status").textContent = "This browser cannot play Ogg Vorbis audio.";
};
audio.onended = () => {
  if (partIndex === partUrls.length - 1) return;
  seekAudio((partIndex + 1) * data.partSeconds);
  if (state.time < pauseTime) startPlayback();
};
seekAudio(0);

const speakerRowCount = data.systems.reduce(
  (count, { segments }) => count + buildSpeakerRows(segments, false).length,
  data.reference.length,
);
getElement("speaker-rows").checked = speakerRowCount <= MAX_DEFAULT_SPEAKER_ROWS;
layOutTracks();
selectSystem(state.system);
new ResizeObserver(() => {
  if (canvas.clientWidth !== state.width) resizeTimeline();
}).observe(canvas);
