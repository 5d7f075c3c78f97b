// The canvas. timeline.js, panels.js and controls.js are concatenated into one module.

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const canvas = getElement("timeline");
const context = canvas.getContext("2d");

const SPEAKER_COLORS = [
  "#56b4e9", "#009e73", "#cc79a7", "#bcbd22", "#a68ee0", "#b98c7f", "#17becf", "#f4a582",
  "#98df8a", "#d660a0", "#c5b0d5", "#6aa84f", "#f7b6d2", "#dbc87a", "#7f9fbf", "#9edae5",
];
const UNMAPPED_COLOR = "#999999";
const ERROR_TYPES = ["confusion", "miss", "false alarm"];
const ERROR_COLORS = Object.fromEntries(
  ERROR_TYPES.map((type) => [
    type,
    getComputedStyle(document.body).getPropertyValue(`--${type.replace(" ", "-")}`),
  ]),
);
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];
const FONT = "11px system-ui, sans-serif";
// Sizes in CSS pixels.
const OVERVIEW_HEIGHT = 18;
const RULER_HEIGHT = 24;
const WAVEFORM_HEIGHT = 56;
const TITLE_HEIGHT = 24;
const ROW_HEIGHT = 15;
const ERROR_ROW_HEIGHT = 5;
const LABEL_WIDTH = 150;

const peaks = decodeBase64(data.peaks);
const state = {
  start: data.start, // the visible range, in seconds
  end: data.end,
  time: data.start,
  system: data.systems.find(({ errors }) => errors.length) ?? data.systems[0],
  errorIndex: -1,
  tracks: [],
};

function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}

function formatTime(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const remainder = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${remainder}`;
}

function getSpeakerColor({ reference }) {
  return reference === null ? UNMAPPED_COLOR : SPEAKER_COLORS[reference % SPEAKER_COLORS.length];
}

const getPlotWidth = () => state.width - LABEL_WIDTH;
const timeToX = (time) =>
  LABEL_WIDTH + ((time - state.start) / (state.end - state.start)) * getPlotWidth();
const xToTime = (x, range = state) =>
  range.start + ((x - LABEL_WIDTH) / getPlotWidth()) * (range.end - range.start);
const listTurns = (speaker) => speaker.spans.map(([start, end]) => ({ start, end, speaker }));

/** Give each speaker a row. Speakers of different segments share the row of their mapping. */
function buildSpeakerRows(segments, isReference) {
  const rows = new Map();
  for (const { speakers } of segments) {
    let unmappedKey = data.reference.length;
    for (const speaker of speakers) {
      const mapped = data.reference[speaker.reference]?.label;
      const name = segments.length === 1 ? speaker.label : "";
      const label = isReference ? name : mapped ? `${name} → ${mapped}` : name || "unmapped";
      const key = speaker.reference ?? unmappedKey++;
      rows.set(key, { label, turns: (rows.get(key)?.turns ?? []).concat(listTurns(speaker)) });
    }
  }
  return [...rows].sort(([left], [right]) => left - right).map(([, row]) => row);
}

/** Pack all turns into as many rows as there are simultaneous speakers. */
function buildCompactRows(segments) {
  const turns = segments.flatMap(({ speakers }) => speakers.flatMap(listTurns));
  const rows = [];
  for (const turn of turns.sort((left, right) => left.start - right.start)) {
    const row = rows.find((candidate) => candidate.turns.at(-1).end <= turn.start);
    if (row) row.turns.push(turn);
    else rows.push({ label: "", turns: [turn] });
  }
  return rows;
}

function layOutTracks() {
  const buildRows = getElement("speaker-rows").checked ? buildSpeakerRows : buildCompactRows;
  const reference = { label: "Reference", segments: [{ speakers: data.reference }] };
  let top = OVERVIEW_HEIGHT + RULER_HEIGHT + (peaks.length ? WAVEFORM_HEIGHT : 0);
  state.tracks = [reference, ...data.systems].map((system) => {
    const rows = buildRows(system.segments, system === reference);
    const errorTop = top + TITLE_HEIGHT + ROW_HEIGHT * Math.max(rows.length, 1) + 2;
    const bottom = errorTop + (system.errors ? ERROR_TYPES.length * ERROR_ROW_HEIGHT + 4 : 2);
    const track = { system, rows, top, errorTop, bottom };
    top = bottom;
    return track;
  });
  state.height = top;
  canvas.style.height = `${top}px`;
  state.width = canvas.clientWidth;
  canvas.width = state.width * devicePixelRatio;
  canvas.height = top * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
}

/** Fill the visible part of a time range, and return its left edge and width in pixels. */
function fillRange(start, end, top, height, color, minWidth = 0.5) {
  if (end < state.start || start > state.end) return [0, 0];
  const left = timeToX(Math.max(start, state.start));
  const width = Math.max(timeToX(Math.min(end, state.end)) - left, minWidth);
  context.fillStyle = color;
  context.fillRect(left, top, width, height);
  return [left, width];
}

function drawText(text, x, y, { color = "#222", font = FONT, maxWidth } = {}) {
  context.fillStyle = color;
  context.font = font;
  context.fillText(text, x, y, maxWidth);
}

function drawOverview() {
  const scale = getPlotWidth() / (data.end - data.start);
  const getBox = ({ start, end }, minWidth) => [
    LABEL_WIDTH + (start - data.start) * scale,
    1,
    Math.max((end - start) * scale, minWidth),
    OVERVIEW_HEIGHT - 2,
  ];
  drawText("overview", 4, OVERVIEW_HEIGHT / 2, { color: "#666" });
  context.fillStyle = "#f6f6f6";
  context.fillRect(...getBox(data, 0));
  for (const error of state.system.errors) {
    context.fillStyle = ERROR_COLORS[error.type];
    context.fillRect(...getBox(error, 0.3));
  }
  context.strokeStyle = "#000";
  context.strokeRect(...getBox(state, 3));
}

function drawRuler() {
  const minStep = ((state.end - state.start) * 70) / getPlotWidth();
  const step = TICK_SECONDS.find((seconds) => seconds >= minStep) ?? minStep;
  for (let index = Math.ceil(state.start / step); index * step < state.end; index++) {
    const time = index * step;
    fillRange(time, time, OVERVIEW_HEIGHT + 6, state.height, "#00000020", 1);
    const label = formatTime(time, step < 1 ? 1 : 0);
    drawText(label, timeToX(time) + 3, OVERVIEW_HEIGHT + 14, { color: "#666" });
  }
}

function drawWaveform() {
  const middle = OVERVIEW_HEIGHT + RULER_HEIGHT + WAVEFORM_HEIGHT / 2;
  const getPeakIndex = (x) => Math.floor((xToTime(x) - data.start) * data.peaksPerSecond);
  drawText("audio", 4, middle, { color: "#666" });
  context.fillStyle = "#6b7785";
  for (let x = LABEL_WIDTH; x < state.width; x++) {
    const first = getPeakIndex(x);
    const stop = Math.min(Math.max(getPeakIndex(x + 1), first + 1), peaks.length);
    let peak = 0;
    for (let index = first; index < stop; index++) peak = Math.max(peak, peaks[index]);
    const height = Math.max((peak / 255) * (WAVEFORM_HEIGHT - 4), 1);
    context.fillRect(x, middle - height / 2, 1, height);
  }
}

function drawTrack({ system, rows, top, errorTop, bottom }) {
  context.fillStyle = "#ccc";
  context.fillRect(0, top, state.width, 1);
  if (system === state.system) {
    context.fillStyle = "#e8eefb";
    context.fillRect(0, top + 1, state.width, TITLE_HEIGHT - 4);
  }
  drawText(system.label, 4, top + 12, { font: "600 13px system-ui, sans-serif" });
  rows.forEach(({ label, turns }, index) => {
    const y = top + TITLE_HEIGHT + index * ROW_HEIGHT;
    drawText(label, 4, y + ROW_HEIGHT / 2, { maxWidth: LABEL_WIDTH - 10 });
    for (const { start, end, speaker } of turns) {
      const [left, width] = fillRange(start, end, y + 1, ROW_HEIGHT - 2, getSpeakerColor(speaker));
      if (!label && width > 20 && width > context.measureText(speaker.label).width + 6) {
        drawText(speaker.label, left + 3, y + ROW_HEIGHT / 2 + 1, { color: "#000" });
      }
    }
  });
  if (!system.errors) return;
  drawText("errors", 4, errorTop + 8, { color: "#666" });
  for (const { type, start, end } of system.errors) {
    const y = errorTop + ERROR_TYPES.indexOf(type) * ERROR_ROW_HEIGHT;
    fillRange(start, end, y, ERROR_ROW_HEIGHT, ERROR_COLORS[type]);
  }
  const rowsTop = top + TITLE_HEIGHT;
  for (const { start, end, status } of system.segments) {
    if (start > data.start) fillRange(start, start, rowsTop, bottom - rowsTop, "#000", 1);
    if (!status) continue;
    const [left, width] = fillRange(start, end, rowsTop, bottom - rowsTop, "#fbe9e7");
    if (width) drawText(`no result: ${status}`, left + 4, rowsTop + 9, { maxWidth: width });
  }
}

function drawTimeline(selectedError) {
  context.clearRect(0, 0, state.width, state.height);
  context.textBaseline = "middle";
  const top = OVERVIEW_HEIGHT + RULER_HEIGHT;
  for (const [start, end] of data.unscored) fillRange(start, end, top, state.height, "#eee", 0);
  drawOverview();
  drawRuler();
  if (peaks.length) drawWaveform();
  state.tracks.forEach(drawTrack);
  if (selectedError) {
    const { start, end, type } = selectedError;
    fillRange(start, end, top, state.height, `${ERROR_COLORS[type]}20`);
    for (const time of [start, end]) fillRange(time, time, top, state.height, ERROR_COLORS[type], 1);
  }
  canvas.ariaLabel = `Timeline from ${state.start.toFixed(2)} to ${state.end.toFixed(2)} s`;
}
